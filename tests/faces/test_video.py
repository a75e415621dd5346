import io
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from video_support import CODECS, mark_as_turned, write_clip

from dfr.faces.video import Video
from dfr.status import ImageError, Status

FRAMES = [np.full((32, 48, 3), (4 * number, 0, 240), np.uint8) for number in range(60)]


@pytest.fixture(scope="module", params=CODECS)
def clip(request, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / f"clip{request.param}", FRAMES)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 59), max_size=5))
def test_a_time_gives_the_same_frame_in_any_order(clip, numbers):
    video = Video(io.BytesIO(clip.read_bytes()))
    played = {time: video.pixels() for time in video.times()}
    assert list(played) == list(range(0, 6000, 100))
    assert played[1000][0, 0] == pytest.approx([240, 0, 40], abs=8)
    for number in numbers:
        assert np.array_equal(video.at(100 * number), played[100 * number])
    with pytest.raises(ImageError, match=r"no frame at 0\.150 s"):
        video.at(150)


def test_a_cut_clip_is_damaged(clip):
    with pytest.raises(ImageError, match="damaged image: the clip is cut short"):
        list(Video(io.BytesIO(clip.read_bytes()[: clip.stat().st_size * 3 // 4])).times())


def test_a_phones_rotation_is_applied(tmp_path):
    upright = np.zeros((48, 32, 3), np.uint8)
    upright[:16, :16] = 255
    mark_as_turned(file := write_clip(tmp_path / "phone.mov", [np.rot90(upright).copy()]))
    assert np.abs(Video(io.BytesIO(file.read_bytes())).at(0) - upright.astype(int)).mean() < 5


@pytest.mark.parametrize("start", [b"", b"\0\0\0\x08free", b"FLV\x01\n"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nother.mp4\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, start, playlist):
    write_clip(tmp_path / "other.mp4", FRAMES)
    monkeypatch.chdir(tmp_path)
    environment = dict(os.environ)
    with pytest.raises(ImageError) as refusal:
        next(Video(io.BytesIO(start + playlist.encode())).times())
    assert refusal.value.status == (Status.DAMAGED_IMAGE if start else Status.NOT_AN_IMAGE)
    assert dict(os.environ) == environment


def test_a_disk_that_fails_is_not_taken_for_damage(clip):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if size > 1000:
                raise OSError(5, "Input/output error")
            return super().read(size)

    with pytest.raises(OSError, match="Input/output"):
        Video(Failing(clip.read_bytes()))
