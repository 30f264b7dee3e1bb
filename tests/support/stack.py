"""Settings that point a home at the test servers."""


def s3_settings(server):
    return {"s3_endpoint": server.endpoint, "s3_access_key": server.access_key, "s3_secret_key": server.secret_key}


def neo4j_settings(server):
    return {"neo4j_uri": server.uri, "neo4j_user": server.user, "neo4j_password": server.password}
