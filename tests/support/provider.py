"""An OpenID Connect provider that we did not write, oidc-provider-mock, on a port of this machine.

Three things that it lacks are added through its own hooks: it checks PKCE, says so, and signs its access tokens.
"""

import base64
import hashlib
import threading
import time
from contextlib import contextmanager
from operator import attrgetter
from urllib.parse import parse_qs, urlsplit

import flask
import httpx
import oidc_provider_mock
import pytest
from authlib.oauth2 import OAuth2Request
from joserfc import jwt
from joserfc.jwk import RSAKey
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server


class Provider:
    def __init__(self):
        # By this name Flask finds its pages.
        app = flask.Flask(oidc_provider_mock.__name__)
        app.secret_key = "for its own pages"
        app.config["OAUTH2_ACCESS_TOKEN_GENERATOR"] = self._issue
        oidc_provider_mock.init_app(app)
        app.before_request(self._before)
        app.after_request(self._after)
        self.down, self.asked, self._challenges = False, [], {}
        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()
        httpx.get(f"{self.url}/jwks")

    def settings(self, **more):
        return {"oidc_issuer": self.url, "oidc_client_id": "console", "oidc_client_secret": "hush"} | more

    def account(self, name, **claims):
        claims = {"email": f"{name}@orchard.test", "email_verified": True, "name": name.title()} | claims
        httpx.put(f"{self.url}/users/{name}", json=claims).raise_for_status()
        return name

    def signed(self, key=None, **claims):
        """A claim that is None is left out."""
        claims = {"iss": self.url, "sub": "somebody", "exp": int(time.time()) + 600} | claims
        key = key or RSAKey.import_key(self._storage.jwk.as_dict(is_private=True))
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode({"alg": "RS256", "kid": key.kid or key.thumbprint()}, given, key)

    def approve(self, url, name):
        """Gives the address that the browser is sent back to."""
        return httpx.post(url, data={"sub": name}).headers["location"]

    def change_key(self):
        self._storage.jwk = type(self._storage.jwk).generate_key(is_private=True)

    @contextmanager
    def away(self):
        self.down = True
        try:
            yield
        finally:
            self.down = False

    def _issue(self, user, client, **_):
        return self.signed(sub=user.sub, aud=flask.request.form.get("resource", "userinfo"), jti=str(time.time_ns()))

    def _before(self):
        request, self._storage = flask.request, flask.g.oidc_provider_mock_storage
        self.asked.append(request.path)
        if self.down:
            return "away", 503
        if code := request.form.get("code"):
            digest = hashlib.sha256(request.form.get("code_verifier", "").encode()).digest()
            if self._challenges.get(code) != ("S256", base64.urlsafe_b64encode(digest).decode().rstrip("=")):
                return {"error": "invalid_grant"}, 400
        return None

    def _after(self, response):
        given = flask.request.args
        for code in parse_qs(urlsplit(response.headers.get("location", "")).query).get("code", []):
            self._challenges[code] = given.get("code_challenge_method"), given.get("code_challenge")
        if flask.request.path == "/.well-known/openid-configuration" and not self.down:
            return flask.jsonify(response.json | {"code_challenge_methods_supported": ["S256"]})
        # Its pages would load their style from the internet.
        response.headers["Content-Security-Policy"] = "default-src 'none'"
        return response


def _fit_to_authlib(patch):
    """Its last release for Python 3.11 uses three names that Authlib has since replaced."""
    for name in ("redirect_uri", "data"):
        patch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    patch.setattr(OpenIDCode, "get_client_claims", lambda self, _: {"iss": self.get_jwt_config(None)["iss"]})
    patch.setattr(OpenIDCode, "resolve_client_private_key", lambda self, _: self.get_jwt_config(None)["key"])


@pytest.fixture(scope="module")
def provider():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        _fit_to_authlib(patch)
        yield (provider := Provider())
        provider.server.shutdown()
