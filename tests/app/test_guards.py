"""What the server refuses, and what it leaves behind."""

import signal
import socket
from urllib.parse import urlsplit

import httpx
import pytest

from culmen.app.desk import UPLOAD_BYTES
from culmen.data import FOLDER


@pytest.fixture
def client(address):
    with httpx.Client(
        base_url=address, follow_redirects=True, trust_env=False, timeout=180
    ) as client:
        yield client


def settled(client):
    while client.get("progress").json()["next"] is None:
        pass
    return client.get("working")


def test_it_needs_its_token_its_host_and_its_origin(client, address):
    url = urlsplit(address)
    assert url.hostname == "127.0.0.1" and len(url.path) > 30
    assert client.get("").status_code == 200
    refused = [
        client.get(f"http://{url.netloc}/"),
        client.get(f"http://{url.netloc}/{'é' * 32}/"),
        client.get("", headers={"Host": f"elsewhere.example:{url.port}"}),
        client.post("penguins", headers={"Origin": "http://elsewhere.example"}),
        client.post("penguins", headers={"Origin": "null"}),
    ]
    for answer in refused:
        assert answer.status_code == 403 and "<style>" in answer.text
        assert url.path.strip("/") not in answer.text


def test_a_large_upload_is_refused_before_it_is_sent(address):
    url = urlsplit(address)
    with socket.create_connection((url.hostname, url.port), timeout=30) as connection:
        head = f"POST {url.path}table HTTP/1.1\r\nHost: {url.netloc}\r\n"
        connection.sendall(f"{head}Content-Length: {2 * UPLOAD_BYTES}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)


def test_a_name_leads_to_no_other_file(client, tmp_path):
    (secret := tmp_path / "secret.csv").write_text("kept")
    client.post("table", files={"file": (str(secret), b"a,b\n1,x\n2,y\n")})
    assert "<h1>secret.csv</h1>" in settled(client).text and secret.read_text() == "kept"
    for name in ("secret.csv", f"..%2F..{secret}", "model.json"):
        answer = client.get(f"files/{name}")
        assert answer.status_code == 404 and "Go back to culmen" in answer.text
    client.post("fit", data={"target": f"--output={secret}", "sheet": "--help"})
    assert settled(client).status_code == 200 and secret.read_text() == "kept"
    assert client.post("keep").status_code == 404
    assert client.post("table", content=iter([b"x"])).status_code == 411


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_it_clears_its_files(start, tmp_path, stop):
    with start(tmp_path, str(FOLDER / "penguins.csv")) as (process, address):
        assert httpx.get(address, trust_env=False, follow_redirects=True).status_code == 200
        assert list(tmp_path.glob("*/penguins.csv"))
        process.send_signal(stop)
        assert process.wait(30) == 0
    assert not list(tmp_path.iterdir())
