"""What a gateway does differently as one node of several. It is imported only then."""
