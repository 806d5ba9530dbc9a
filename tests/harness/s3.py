"""A real S3 server, SeaweedFS, on loopback."""

import json
import re
from pathlib import Path

import requests
from pyarrow import fs

from .process import Process
from .waiting import free_port


class S3(Process):
    """`key_id` and `secret` reach every bucket; `keys[bucket]` is a pair that reaches only that one."""

    key_id, secret, region = "test-key", "test-secret-of-every-bucket", "us-east-1"
    buckets = ("lake", "other")

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        parts = ("master", "volume", "filer", "s3")
        self.ports = {f"{part}.{kind}": free_port() for part in parts for kind in ("port", "port.grpc")}
        self.ports["metricsPort"] = free_port()
        self.port = self.ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.keys = {bucket: (f"{bucket}-key", f"test-secret-of-{bucket}") for bucket in self.buckets}
        identities = [identity(self.key_id, self.secret, "")]
        identities += [identity(*key, f":{bucket}") for bucket, key in self.keys.items()]
        (folder / "identities.json").write_text(json.dumps({"identities": identities}))

        flags: dict[str, object] = {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", **self.ports}
        flags |= {"s3": "true", "s3.config": folder / "identities.json", "s3.port.iceberg": 0}
        flags |= {"metricsIp": "127.0.0.1"}
        flags |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64, "master.electionTimeout": "1s"}
        flags |= {"volume.max": 100, "volume.preStopSeconds": 0, "volume.minFreeSpace": "10MiB"}
        command = ["weed", "-logtostderr", "server", *(f"-{name}={value}" for name, value in flags.items())]
        super().__init__(command, folder / "weed.log")

    def files(self, timeout: float = 60) -> fs.S3FileSystem:
        """A client; its paths are `bucket/key`. The first write to a bucket can take seconds."""
        return fs.S3FileSystem(
            access_key=self.key_id,
            secret_key=self.secret,
            region=self.region,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
            request_timeout=timeout,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def requests(self) -> int:
        """How many S3 requests it has answered."""
        metrics = requests.get(f"http://127.0.0.1:{self.ports['metricsPort']}/metrics", timeout=60).text
        return sum(int(float(n)) for n in re.findall(r"^SeaweedFS_s3_request_total\S* (\S+)", metrics, re.MULTILINE))

    def is_ready(self) -> bool:
        try:
            files = self.files(timeout=3)
            for bucket in self.buckets:
                files.create_dir(bucket)
            with files.open_output_stream(f"{self.buckets[0]}/ready") as file:
                file.write(b"writable")
        except OSError:
            return False
        return True

    def stop(self) -> int:
        """Its data is thrown away, so it is killed. That leaves the sockets that it makes in /tmp, a port's each."""
        self.kill()
        for port in self.ports.values():
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()
        return self.process.returncode


def identity(key_id: str, secret: str, scope: str) -> dict[str, object]:
    actions = [f"{action}{scope}" for action in ("Admin", "Read", "Write", "List", "Tagging")]
    return {"name": key_id, "credentials": [{"accessKey": key_id, "secretKey": secret}], "actions": actions}
