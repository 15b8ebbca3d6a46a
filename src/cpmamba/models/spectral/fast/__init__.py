"""`spectral-fast`: the spectral method cut down to real matrix products, for latency and export."""
