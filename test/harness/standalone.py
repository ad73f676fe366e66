"""The standalone binary as a broker."""

from pathlib import Path

from harness import package
from harness.broker import CREDENTIALS, Broker
from harness.names import LOOPBACK


class Standalone(Broker):
    def __init__(self, binary: Path | None = None) -> None:
        super().__init__()
        self._binary = binary or package.binary()

    @property
    def journal_dir(self) -> Path:
        return self.data_dir / "agent/journal"

    def _command(self) -> list[str]:
        return [
            *(str(self._binary), "serve"),
            *("--data", str(self.data_dir)),
            *("--mqtt", f"{LOOPBACK}:{self.mqtt_port}"),
            *("--ws", f"{LOOPBACK}:{self.ws_port}"),
            *("--http", f"{LOOPBACK}:{self.http_port}"),
        ]

    def _variables(self) -> dict[str, str]:
        return {"EMQX_API_CREDS": ":".join(CREDENTIALS)}

    def _is_ready(self) -> bool:
        return self._is_serving()
