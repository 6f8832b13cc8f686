"""The live venues: an adapter for each, and the requests, sockets and readers that they share."""
