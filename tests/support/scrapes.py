"""A server's metrics, as Prometheus would read them."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(server):
    """Values by name, or by name and label values, as in `["league_feed_connected", "bybit"]`."""
    reply = server.http.get("/metrics")
    assert reply.status_code == 200
    return {
        (sample.name, *sample.labels.values()) if sample.labels else sample.name: sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
    }
