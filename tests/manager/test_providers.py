"""Tokens from a tenant's own identity provider: OIDC, and JWTs under a shared secret, a PEM key or a JWKS."""

import hashlib
import threading
import time
from base64 import urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import flask
import jwt
import oidc_provider_mock
import pytest
import requests
from adbc_driver_manager import Error
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from werkzeug.exceptions import NotFound

from harness import wait_until
from manager.rest import Rest, web_server

SECRET = "a shared secret of thirty-two bytes or more"
WHO = "SELECT count(*) FROM customer"


class Provider:
    """An OpenID provider, built on Authlib, whose key can be replaced."""

    def __init__(self):
        self.token_requests = []
        self.rotate_key()

    def __call__(self, environ, start_response):
        return self.app(environ, start_response)

    def rotate_key(self, **options):
        self.app = oidc_provider_mock.app(**options)

        @self.app.before_request
        def note():
            if flask.request.path == "/oauth2/token":
                self.token_requests.append(flask.request.form.to_dict())

    def approve(self, url, subject, **claims):
        """Signs in at the provider's page, and returns where it sends the browser."""
        requests.put(f"{self.url}/users/{subject}", json=claims, timeout=60).raise_for_status()
        return requests.post(url, data={"sub": subject}, allow_redirects=False, timeout=60).headers["location"]

    def token(self, subject="u-1", client="qod", **claims):
        back = f"{self.url}/back"
        query = f"client_id={client}&redirect_uri={back}&response_type=code&scope=openid+profile+email"
        claims = {"preferred_username": "dana", "groups": ["analysts"], **claims}
        code = query_of(self.approve(f"{self.url}/oauth2/authorize?{query}", subject, **claims))["code"]
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": back}
        return requests.post(f"{self.url}/oauth2/token", data=form, auth=(client, "s"), timeout=60).json()["id_token"]

    def settings(self, client="qod"):
        return {"authProvider": "oidc", "authConfig": {"issuer": self.url, "clientId": client, "clientSecret": "s"}}


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    provider = Provider()
    with web_server(provider) as provider.url:
        yield provider


def test_an_oidc_token_works_on_both_wires_and_bad_ones_fail(tenants, provider):
    acme, other = tenants(nodes=1, **provider.settings()), tenants(**provider.settings("globex"))
    acme.sql("CREATE TABLE customer AS FROM range(3)")
    token = provider.token()
    assert acme.flight_with_token(token, WHO) == [(3,)]
    assert acme.quack(WHO, token=token).stdout.strip() == "3"
    assert acme.rest(token=token).get("/api/me/permissions")["groups"] == [{"name": "analysts", "fromProvider": True}]
    assert "another audience" in other.rest(token=token).refusal(401, "GET", "/api/me")
    assert "identity provider" in acme.alice.refusal(401, "GET", "/api/me")

    claims = jwt.decode(token, options={"verify_signature": False})
    bad = {
        "another audience": provider.token(client="globex"),
        "another tenant": provider.token(tenant=other.name),
        "another of the provider's subjects": provider.token("u-2"),
        "no grant": provider.token(groups=[]),
        "not a signed JWT": jwt.encode(claims, None, "none"),
        "no key": jwt.encode(claims, SECRET, "HS256", jwt.get_unverified_header(token) | {"alg": "HS256"}),
    }

    def assert_refused(cause, token):
        with pytest.raises(Error, match=f"(?s)UNAUTHENTICATED.*{cause}"):
            acme.flight_with_token(token, WHO)
        assert cause in acme.quack(WHO, token=token, check=False).stderr

    for cause, refused in bad.items():
        assert_refused(cause, refused)

    provider.rotate_key(access_token_max_age=timedelta(minutes=-5))
    expired = provider.token()
    wait_until(lambda: "expired" in acme.rest(token=expired).send("GET", "/api/me").text)
    assert_refused("expired", expired)


def test_a_rotated_key_is_fetched_and_the_withdrawn_one_forgotten(tenants, provider):
    acme = tenants(**provider.settings())
    old = acme.rest(token=provider.token())
    assert old.get("/api/me")["username"] == "dana"
    assert "ask an admin" in old.refusal(403, "POST", "/api/me/tokens", {"name": "unmasked"})
    provider.rotate_key()
    new = acme.rest(token=provider.token())
    wait_until(lambda: new.send("GET", "/api/me").ok, timeout=30)
    assert "no key" in old.refusal(401, "GET", "/api/me")


def test_a_browser_signs_in_with_pkce(tenants, provider):
    acme = tenants(**provider.settings())
    browser, stranger = Rest(acme.server, None), Rest(acme.server, None)
    assert browser.get(f"/api/sign-in/{acme.name}") == {"password": False, "oidc": True}
    there = browser.send("GET", f"/api/sign-in/{acme.name}/oidc").headers["location"]
    back = provider.approve(there, "u-1", preferred_username="dana", roles=["analyst"]).removeprefix(acme.server.url)

    assert "another browser" in stranger.refusal(401, "GET", back)
    assert "another browser" in browser.refusal(401, "GET", back.replace("state=", "state=x"))
    assert browser.send("GET", back).headers["location"] == "/ui/"
    assert browser.get("/api/me/permissions")["roles"][0]["fromProvider"]
    digest = hashlib.sha256(provider.token_requests[-1]["code_verifier"].encode()).digest()
    assert query_of(there)["code_challenge"] == urlsafe_b64encode(digest).decode().rstrip("=")

    acme.root.patch("", {"authConfig": {"clientId": "another"}})
    browser.get("/api/me", status=401)


def test_a_hanging_provider_holds_up_nobody_else(tenants, control):
    calls, release = [], threading.Event()

    def hang(environ, start_response):
        calls.append(environ["PATH_INFO"])
        release.wait(60)
        return NotFound()(environ, start_response)

    with web_server(hang) as url, ThreadPoolExecutor(40) as threads:
        stuck, other = tenants(authProvider="oidc", authConfig={"issuer": url, "clientId": "qod"}), tenants()
        waiting = [threads.submit(control.login, stuck.name, token=sign(SECRET, "HS256")) for _ in range(40)]
        wait_until(lambda: calls)
        assert control.login(other.name, "alice", "alice-password").ok
        assert not any(login.done() for login in waiting)
        release.set()
        assert {login.result().json()["kind"] for login in waiting} == {"unavailable"}
    assert calls == ["/.well-known/openid-configuration"]


def sign(key, algorithm, **claims):
    claims = {"sub": "erin", "aud": "qod", "iss": "us", "exp": time.time() + 600, **claims}
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm)


def public_pem(key):
    return (
        key.public_key()
        .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        .decode()
    )


@pytest.mark.parametrize(
    ("algorithm", "generate"),
    [
        ("HS256", lambda: urlsafe_b64encode(hashlib.sha256(str(time.time_ns()).encode()).digest()).decode()),
        ("RS256", lambda: rsa.generate_private_key(65537, 2048)),
        ("ES256", lambda: ec.generate_private_key(ec.SECP256R1())),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate),
    ],
)
def test_a_jwt_under_a_shared_secret_or_a_pem_key(tenants, control, algorithm, generate):
    key = generate()
    config = {"secret": key} if algorithm == "HS256" else {"publicKeyPem": public_pem(key)}
    acme = tenants(
        authProvider="jwt", authConfig={"audience": "qod", "issuer": "us", "groupsClaim": "org.teams", **config}
    )
    admitted = control.login(acme.name, token=sign(key, algorithm, org={"teams": ["analysts", "emea"]})).json()
    assert control.verdict(admitted["handle"]).json()["verdict"]["identity"]["groups"] == ["analysts", "emea"]

    for cause, token in {
        "no key": sign(generate(), algorithm),
        "another issuer": sign(key, algorithm, iss="them"),
        "lacks an expiry": sign(key, algorithm, exp=None),
        "not valid yet": sign(key, algorithm, nbf=time.time() + 500),
    }.items():
        assert cause in control.login(acme.name, token=token).json()["message"]
    acme.root.patch("users/erin", {"enabled": False})
    assert control.verdict(admitted["handle"]).status_code == 401


def test_google_names_a_user_only_by_a_verified_email(tenants, provider):
    acme = tenants(**{**provider.settings(), "authProvider": "google"})
    for claims in {"email_verified": False}, {}:
        token = provider.token("u-2", email="dana@example.com", **claims)
        assert "not verified" in acme.rest(token=token).refusal(401, "GET", "/api/me")
    token = provider.token(email="dana@example.com", email_verified=True)
    assert acme.rest(token=token).get("/api/me")["username"] == "dana@example.com"


def test_no_provider_names_a_user_by_an_email_that_it_calls_unverified(tenants):
    acme, email = tenants(authProvider="jwt", authConfig={"audience": "qod", "secret": SECRET}), "erin@example.com"
    for source, claims, accepted in [
        (None, {"email_verified": False}, True),
        ("email", {}, True),
        ("email", {"email_verified": "true"}, True),
        ("email", {"email_verified": False}, False),
        ("email", {"email_verified": "false"}, False),
        ("me.email", {"me": {"email": email, "email_verified": False}}, False),
    ]:
        acme.root.patch("", {"authConfig": {"usernameClaim": source}})
        reply = acme.rest(token=sign(SECRET, "HS256", email=email, **claims)).send("GET", "/api/me")
        assert (reply.ok, "not verified" in reply.text) == (accepted, not accepted), claims


def test_a_jwt_under_a_jwks(tenants, provider):
    acme = tenants(authProvider="jwt", authConfig={"audience": "qod", "jwksUrl": f"{provider.url}/jwks"})
    assert acme.rest(token=provider.token()).get("/api/me")["username"] == "dana"


def test_a_tenant_admin_cannot_aim_sign_in_at_the_managers_host(acme, provider):
    assert "manager's own" in acme.boss.refusal(403, "PATCH", "", provider.settings())
    assert "needs one of" in acme.boss.refusal(
        400, "PATCH", "", {"authProvider": "jwt", "authConfig": {"audience": "a"}}
    )
