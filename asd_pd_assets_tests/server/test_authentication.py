import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from asd_pd_assets.server.authentication import TokenMiddleware

TOKEN = "0123abcd"
ORIGIN = "http://127.0.0.1:3000"
COOKIE = {"cookie": f"asd-pd-token-3000={TOKEN}"}


async def send_rows(websocket):
    await websocket.accept()
    await websocket.send_text("rows")
    await websocket.close()


@pytest.fixture
def client():
    routes = [WebSocketRoute("/socket", send_rows), Route("/{path:path}", PlainTextResponse("rows"))]
    return TestClient(TokenMiddleware(Starlette(routes=routes), TOKEN), ORIGIN, follow_redirects=False)


def receive_from_websocket(client, headers):
    with client.websocket_connect("ws://127.0.0.1:3000/socket", headers=dict(headers)) as websocket:
        return websocket.receive_text()


def test_query_token_sets_a_cookie_and_leaves_the_url(client):
    response = client.get(f"/assets/report?view=events&token={TOKEN}")
    assert response.headers["location"] == f"{ORIGIN}/assets/report?view=events"
    assert response.headers["set-cookie"] == f"asd-pd-token-3000={TOKEN}; HttpOnly; Path=/; SameSite=lax"
    assert client.get("/assets/report").text == "rows"


def test_redirect_stays_on_the_server(client):
    response = client.get(f"{ORIGIN}//other.invalid/?token={TOKEN}")
    assert response.headers["location"].startswith(f"{ORIGIN}/")


@pytest.mark.parametrize("token", ["", "0123abc", TOKEN + "0", TOKEN.upper(), "é"])
def test_invalid_query_token_gets_the_login_form(client, token):
    response = client.get("/report", params={"token": token})
    assert response.status_code == 401 and "The token is not valid" in response.text
    assert "set-cookie" not in response.headers


@pytest.mark.parametrize(
    "headers",
    [
        COOKIE,
        {"authorization": f"Bearer {TOKEN}"},
        COOKIE | {"origin": ORIGIN, "sec-fetch-site": "same-origin"},
        COOKIE | {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"},
        {"cookie": f"asd-pd-token-3000=other; asd-pd-token-8000={TOKEN}", "host": "localhost:8000"},
        COOKIE | {"host": "study.localhost:3000"},
    ],
)
def test_valid_credentials_are_accepted(client, headers):
    assert client.get("/", headers=headers).text == "rows"
    assert receive_from_websocket(client, headers) == "rows"


@pytest.mark.parametrize(
    ("headers", "status_code"),
    [
        ({}, 401),
        ({"cookie": "asd-pd-token-3000=other"}, 401),
        ({"cookie": f"asd-pd-token-3001={TOKEN}"}, 401),
        ({"authorization": "Bearer "}, 401),
        (COOKIE | {"origin": "http://127.0.0.1:3001"}, 403),
        (COOKIE | {"origin": "null"}, 403),
        (COOKIE | {"sec-fetch-site": "same-site", "sec-fetch-dest": "image"}, 403),
        (COOKIE | {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, 403),
        (COOKIE | {"host": "localhost.other.invalid:3000"}, 403),
    ],
)
def test_missing_token_and_foreign_origin_are_refused(client, headers, status_code):
    assert client.get("/", headers=headers).status_code == status_code
    with pytest.raises(WebSocketDisconnect):
        receive_from_websocket(client, headers)
