"""What a league sends. The server writes these same classes.

A field such as `Side | str` holds one of the named values today. It is also `str` because a newer league may add one.
"""
