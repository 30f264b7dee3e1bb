"""The embedded Milvus server's own process. Nothing else imports this package."""
