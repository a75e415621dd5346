"""A Zarr store that raises on a missing chunk, which Zarr would read as fill values."""

from typing import Any

from zarr.storage import WrapperStore

from dfr.errors import DamagedStoreError


class StrictStore(WrapperStore):
    async def get(self, key: str, *args: Any, **kwargs: Any) -> Any:
        value = await self._store.get(key, *args, **kwargs)
        if value is None and "/c/" in key:
            raise DamagedStoreError(f"the chunk {key} is missing")
        return value
