"""The gRPC gateway, and its two thin fronts: a PACS bridge and a web page."""
