"""Which of a host's services this one is: its own state folder, and a device id that no other one uses."""

import contextlib
import os
import socket
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sparsecade.errors import InputError
from sparsecade.io.files import write_atomically
from sparsecade.service.config import AssignedDevice, Config
from sparsecade.service.logs import log
from sparsecade.service.names import short_hash

_RECORD = "service.json"


class _Record(msgspec.Struct, frozen=True, kw_only=True):
    """By what a service knows its folder again, even after its config was edited or moved."""

    config: str | None
    chosen_id: str | None
    cameras: list[str]  # a hash of each one's name and source
    announced_id: str | None = None  # the device id that a broker knows it by

    def likeness(self, other: "_Record") -> tuple[bool, bool, bool]:
        return (
            self.config is not None and self.config == other.config,
            self.chosen_id is not None and self.chosen_id == other.chosen_id,
            self.chosen_id == other.chosen_id and not set(self.cameras).isdisjoint(other.cameras),
        )


def state_root() -> Path:
    if folders := os.environ.get("STATE_DIRECTORY"):
        return Path(folders.split(":")[0]) / "services"
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111 (it never raises)
    return Path(home) / "sparsecade/services"


class Instance:
    """`folder` is None for a service that keeps no state, or if none can be made; `error` then says why."""

    def __init__(self, config: Config, path: Path | None, keeps_state: bool) -> None:
        self.folder: Path | None = None
        self.error: str | None = None
        self._path = str(path.resolve()) if path else None
        self._record = self._describe(config, None)
        self._saved: _Record | None = None
        self._held = contextlib.ExitStack()
        self._claims: dict[tuple[object, ...], socket.socket] = {}
        try:
            if keeps_state:
                self._take_folder()
        except OSError as error:
            self.error = f"cannot keep events in {state_root()}: {error.strerror}. Set XDG_STATE_HOME"
            log.warning("outbox: %s", self.error)

    def identified(self, config: Config) -> Config:
        """The config with its own id, which gets an ending in a host's second service. InputError if it is in use."""
        if config.mqtt is None:
            return config
        plain = config.device.plain_id
        apart = f"{plain}-{short_hash(os.fsencode(self._path or ''))}"
        if config.device.id:
            choices = [plain]
        elif (known := self._record.announced_id) and known.startswith(plain):
            choices = [known, apart]
        else:
            choices = [apart] if plain in self._ids_of_others() else [plain, apart]
        for choice in choices:
            if self._claim(choice, config.mqtt.address):
                return replace(
                    config, device=AssignedDevice(name=config.device.name, id=config.device.id, given=choice)
                )
        raise InputError("device.id: another service on this host uses this id on the same broker. Give each its own")

    def remember(self, config: Config) -> None:
        """Note that this config, with the id that it was given, is now in use."""
        device_id = config.device.full_id
        for key in self._claims.keys() - {(device_id, *config.mqtt.address) if config.mqtt else ()}:
            self._claims.pop(key).close()
        known = self._record.announced_id
        if config.mqtt and (config.device.id or not (known and known.startswith(config.device.plain_id))):
            known = device_id
        self._record = self._describe(config, known)
        self.save()

    def save(self) -> None:
        """Write the record, unless that is done. Without it the next start would not find the events in the folder."""
        if self.folder and self._record != self._saved:
            try:
                write_atomically(self.folder / _RECORD, msgspec.json.encode(self._record), private=True)
                self._saved, self.error = self._record, None
            except OSError as error:
                self.error = f"cannot keep events in {self.folder}: {error.strerror}"

    def close(self) -> None:
        """Let go of the folder, and remove it if there is nothing to remember."""
        with contextlib.suppress(OSError):
            if self.folder and not self._record.announced_id and list(self.folder.iterdir()) == [self.folder / _RECORD]:
                (self.folder / _RECORD).unlink()
                self.folder.rmdir()
        while self._claims:
            self._claims.popitem()[1].close()
        self._held.close()

    def _describe(self, config: Config, announced_id: str | None) -> _Record:
        cameras = [short_hash(os.fsencode(f"{name}\n{camera.source}")) for name, camera in config.cameras.items()]
        return _Record(config=self._path, chosen_id=config.device.id, cameras=cameras, announced_id=announced_id)

    def _take_folder(self) -> None:
        own = [(folder, record) for folder, record in _records().items() if any(self._record.likeness(record))]
        own.sort(key=lambda entry: (self._record.likeness(entry[1]), -len(entry[1].announced_id or "")), reverse=True)
        for folder, record in own:
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                self._lock(folder)
                self.folder, self._record, self._saved = folder, record, record
                return
        state_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock(folder := Path(tempfile.mkdtemp(prefix="", dir=state_root())))
        self.folder = folder
        self.save()

    def _lock(self, folder: Path) -> None:
        """BlockingIOError while another process has the folder."""
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            self._held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _ids_of_others(self) -> set[str | None]:
        others = (record for folder, record in _records().items() if folder != self.folder)
        return {record.announced_id for record in others if os.path.exists(record.config or "")}  # noqa: PTH110

    def _claim(self, device_id: str, broker: tuple[str, int]) -> bool:
        """A name among Linux's abstract sockets is seen by the services of every user, and ends with its process."""
        if sys.platform == "linux" and (key := (device_id, *broker)) not in self._claims:
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0sparsecade/{short_hash(device_id.encode())}/{short_hash(str(broker).encode())}")
            except OSError:
                claim.close()
                return False
            self._claims[key] = claim
        return True


def _records() -> dict[Path, _Record]:
    records = {}
    with contextlib.suppress(OSError):
        for path in sorted(state_root().glob(f"*/{_RECORD}")):
            with contextlib.suppress(OSError, msgspec.DecodeError):
                records[path.parent] = msgspec.json.decode(path.read_bytes(), type=_Record)
    return records
