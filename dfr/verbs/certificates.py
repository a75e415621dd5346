"""`dfr.certificates`."""

import json
from importlib.resources import files
from pathlib import Path

from distributed.security import Security

from dfr import locations
from dfr.errors import UsageError
from dfr.store.output import claim_empty_folder


def certificates(out: locations.Location) -> Path:
    """Make a key and a certificate, valid for a year, that one Dask cluster's members share.

    Returns a Dask configuration file. With `DASK_CONFIG` set to it, schedulers, workers and clients
    use TLS only, accept only holders of the key, and serve nothing over plain HTTP.

    >>> dfr.certificates("tls").name
    'dask.json'
    """
    folder = locations.absolute(out)
    if locations.is_remote(folder):
        raise UsageError("Certificates go into a local folder.")
    claim_empty_folder(folder)
    made = Security.temporary()
    pem = {name: str(Path(folder, f"{name}.pem")) for name in ("cert", "key")}
    locations.write_bytes(pem["cert"], made.tls_client_cert.encode())
    locations.write_bytes(pem["key"], made.tls_client_key.encode())
    tls = {"ca-file": pem["cert"], "scheduler": pem, "worker": pem, "client": pem}
    preload = {"preload": [(files("dfr.execution") / "tls.py").read_text("utf-8")]}
    settings = {
        "comm": {"default-scheme": "tls", "require-encryption": True, "tls": tls},
        "scheduler": {"http": {"routes": []}, **preload},
        "worker": {"http": {"routes": []}, **preload},
        "nanny": preload,
    }
    configuration = Path(folder, "dask.json")
    locations.write_bytes(str(configuration), json.dumps({"distributed": settings}, indent=2).encode())
    return configuration
