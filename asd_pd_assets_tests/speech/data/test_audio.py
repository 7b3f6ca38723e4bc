import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from asd_pd_assets.speech.data import audio
from asd_pd_assets.speech.data.conditions import read_conditions


def generate_tone(frequency, rate, seconds=1.0):
    return np.sin(2 * np.pi * frequency * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize(("suffix", "rate"), [("wav", 44100), ("flac", 8000), ("mp3", 48000), ("ogg", 16000)])
def test_load_audio_returns_mono_16_khz_at_minus_3_dbfs(tmp_path, suffix, rate):
    path = tmp_path / f"tone.{suffix}"
    soundfile.write(path, 0.1 * np.column_stack([generate_tone(440, rate), generate_tone(1000, rate)]), rate)
    samples = audio.load_audio(path)
    assert (samples.dtype, samples.shape) == (np.float32, (16000,))
    assert np.abs(samples).max() == pytest.approx(0.70795, abs=3e-5)
    assert sorted(np.argsort(np.abs(np.fft.rfft(samples)))[-2:]) == [440, 1000]


def test_resampling_does_not_alias(tmp_path):
    soundfile.write(
        tmp_path / "a.wav", 0.4 * (generate_tone(500, 44100) + generate_tone(9000, 44100)), 44100, "FLOAT"
    )
    spectrum = np.abs(np.fft.rfft(audio.load_audio(tmp_path / "a.wav") * np.hanning(16000)))
    assert spectrum[7000] < 1e-4 * spectrum[500]


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "aiff"])
def test_load_audio_rejects_truncated_file(tmp_path, suffix):
    path = tmp_path / f"truncated.{suffix}"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 96000), 32000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(audio.RecordingError, match="truncated"):
        audio.load_audio(path)


def test_load_audio_accepts_streamed_wav_without_length(tmp_path):
    path = tmp_path / "stream.wav"
    soundfile.write(path, 0.5 * generate_tone(200, 16000), 16000)
    content = path.read_bytes()
    path.write_bytes(content[:40] + b"\xff\xff\xff\xff" + content[44:])
    assert len(audio.load_audio(path)) == 16000


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (np.zeros(8000), "silent"),
        (np.full(8000, 0.3), "silent"),
        (generate_tone(200, 8000, 0.05), "too short"),
        (np.zeros(0), "too short"),
        (np.append(generate_tone(200, 8000), np.nan), "not finite"),
    ],
)
def test_load_audio_rejects_unusable_samples(tmp_path, samples, reason):
    soundfile.write(tmp_path / "a.wav", samples, 8000, "FLOAT")
    with pytest.raises(audio.RecordingError, match=rf"a\.wav: .*{reason}"):
        audio.load_audio(tmp_path / "a.wav")


@pytest.mark.parametrize("name", ["text.wav", "text.raw"])
def test_load_audio_rejects_non_audio_content(tmp_path, name):
    (tmp_path / name).write_text("not audio")
    with pytest.raises(audio.RecordingError, match="unreadable"):
        audio.load_audio(tmp_path / name)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_load_audio_rejects_ten_hour_file_within_memory_limit(tmp_path):
    path, size = tmp_path / "long.wav", 10 * 3600 * 16000 * 2
    with path.open("wb") as file:
        file.write(
            struct.pack(
                "<4sI8sIHHIIHH4sI",
                b"RIFF",
                size + 36,
                b"WAVEfmt ",
                16,
                1,
                1,
                16000,
                32000,
                2,
                16,
                b"data",
                size,
            )
        )
        file.truncate(size + 44)
    code = (
        "import pathlib, resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30));"
        "from asd_pd_assets.speech.data.audio import load_audio; load_audio(pathlib.Path(sys.argv[1]))"
    )
    completed_process = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert "too long: the limit is 600 s, not 36,000.0 s" in completed_process.stderr


def test_read_conditions_measures_unnormalized_samples(tmp_path):
    soundfile.write(tmp_path / "a.wav", 0.05 + 0.2 * generate_tone(3500, 44100, 2), 44100, "FLOAT")
    soundfile.write(tmp_path / "b.wav", np.clip(2 * generate_tone(101, 44100), -1, 1), 44100, "FLOAT")
    assert read_conditions(tmp_path / "a.wav") == {
        "duration": 2,
        "loudness": pytest.approx(10 * np.log10(0.05**2 + 0.2**2 / 2)),
        "clipping": 0,
        "bandwidth": pytest.approx(3500, abs=150),
        "treble": pytest.approx(0, abs=0.01),
        "dc_offset": pytest.approx(20 * np.log10(0.05)),
    }
    assert read_conditions(tmp_path / "b.wav")["clipping"] == pytest.approx(2 / 3, abs=0.01)
