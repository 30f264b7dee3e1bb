"""The peers' programs. Each runs in an environment of its own, since their pins of pymilvus conflict."""
