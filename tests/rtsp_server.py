"""A real RTSP server on loopback, MediaMTX, that plays clips as cameras would."""

import base64
import json
import subprocess

from service_peers import free_port, is_listening, program, until

USER, PASSWORD = "viewer", "SECRET"


def write_certificate(folder, name, *, issuer=None, host="localhost"):
    """The path of NAME.pem, beside NAME.key. Without the path of an `issuer` it signs itself."""
    path = folder / f"{name}.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-nodes", "-keyout", path.with_suffix(".key"), "-out", path, "-subj", f"/CN={name}", "-days", "2"]
    command += ["-addext", f"subjectAltName=DNS:{host}"]
    command += ["-CA", issuer, "-CAkey", issuer.with_suffix(".key")] if issuer else []
    subprocess.run(command, check=True, capture_output=True)
    return path


class RtspServer:
    """Anyone may publish; a reader needs USER and PASSWORD. With a `certificate` it serves rtsps too."""

    def __init__(self, folder, certificate=None):
        self.port, self.secure_port, self._log = free_port(), free_port(), folder / "mediamtx.log"
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "logLevel": "debug",
            "readTimeout": "120s",
            "rtspTransports": ["tcp"],
            "rtspAddress": f"127.0.0.1:{self.port}",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if certificate:
            settings |= {
                "rtspEncryption": "optional",
                "rtspsAddress": f"127.0.0.1:{self.secure_port}",
                "rtspServerCert": str(certificate),
                "rtspServerKey": str(certificate.with_suffix(".key")),
            }
        (config := folder / "mediamtx.yml").write_text(json.dumps(settings))
        with self._log.open("w") as log:
            self._processes = [subprocess.Popen([program("mediamtx"), config], stdout=log, stderr=log, cwd=folder)]
        until(lambda: self._processes[0].poll() is not None or is_listening(self.port))
        assert self._processes[0].poll() is None, self.log()

    def log(self):
        return self._log.read_text()

    def logins_with(self, password):
        """How many requests have carried it."""
        return self.log().count(base64.b64encode(f"{USER}:{password}".encode()).decode())

    def url(self, path, *, password=PASSWORD, secure=False, host="127.0.0.1"):
        scheme, port = ("rtsps", self.secure_port) if secure else ("rtsp", self.port)
        return f"{scheme}://{USER}:{password}@{host}:{port}/{path}"

    def play(self, clip, path):
        """Loop the clip at its own rate, and return its URL."""
        command = [program("ffmpeg"), "-v", "error", "-re", "-stream_loop", "-1", "-i", clip, "-c", "copy"]
        command += ["-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{self.port}/{path}"]
        self._processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        until(lambda: f"is publishing to path '{path}'" in self.log())
        return self.url(path)

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
