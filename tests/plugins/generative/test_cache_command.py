import json
import shlex

import pytest
import torch

from mmtrain.cli import main
from mmtrain.errors import DataError
from mmtrain.plugins.generative import LatentFolder, PixelFolder
from mmtrain.plugins.generative.vae import VAE
from tests.plugins.generative.helpers import write_ddt_cache, write_images, write_vae


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "my photos", [(40, 30)] * 5)


@pytest.fixture
def cache(root):
    return root.with_name("my photos_16_latent")


@pytest.fixture
def network(tmp_path):
    return write_vae(tmp_path / "vae", scaling_factor=0.5, shift_factor=0.25)


def fill(root, *options, vae="vae"):
    settings = ["--size", "16", "--batch-size", "2", "--device", "cpu", "--vae", str(root.parent / vae)]
    return main(["cache-latents", f"{root}/", *settings, *options])


def times(cache):
    return {path: path.stat().st_mtime_ns for path in cache.rglob("*") if path.is_file()}


def test_the_cache_holds_the_vaes_unscaled_posterior_and_names_the_vae(root, cache, network, capsys):
    assert fill(root) == 0
    assert "4 of 5 images" in capsys.readouterr().out
    posterior = network.encode(PixelFolder(root, 16)[1][1][None]).latent_dist
    stored = torch.load(cache / "cat/2.png.pt")
    torch.testing.assert_close(stored, dict(mean=posterior.mean[0], logvar=posterior.logvar[0]), atol=1e-4, rtol=0)
    record = json.loads((cache / "vae.json").read_text())
    assert (record["vae"], record["scaling_factor"]) == (str(root.parent / "vae"), 0.5)


def test_decoding_undoes_the_scaling_of_a_read(root, network):
    fill(root)
    dataset = LatentFolder(root, 16)
    torch.manual_seed(0)
    _, scaled, _ = dataset[0]
    posterior = network.encode(PixelFolder(root, 16)[0][1][None]).latent_dist
    torch.manual_seed(0)
    latent = posterior.sample()
    torch.testing.assert_close(scaled, (latent[0] - 0.25) * 0.5, atol=1e-4, rtol=0)
    decoded = VAE(root.parent / "vae").decode(scaled[None])
    torch.testing.assert_close(decoded, network.decode(latent).sample, atol=1e-3, rtol=0)


def test_a_stopped_fill_leaves_whole_files_and_the_reported_command_ends_it(root, cache, network, monkeypatch):
    save = torch.save

    def stop_at_the_fourth(content, file):
        if len(list(cache.rglob("*.pt"))) == 3:
            file.write(b"half")
            raise KeyboardInterrupt
        save(content, file)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", stop_at_the_fourth)
        assert fill(root) == 130
    before = times(cache)
    assert len(before) == 4
    with pytest.raises(DataError, match="2 of 5") as report:
        LatentFolder(root, 16)
    assert main(shlex.split(str(report.value).partition("run: mmtrain")[2])) == 0
    assert len(list(LatentFolder(root, 16))) == 5
    assert before.items() <= times(cache).items()


@pytest.mark.parametrize("recorded", [True, False])
def test_two_vaes_never_share_a_cache(root, cache, network, recorded, capsys):
    write_vae(root.parent / "other", seed=1, scaling_factor=0.5, shift_factor=0.25)
    fill(root)
    (cache / "dog/1.png.pt").unlink()
    if not recorded:
        (cache / "vae.json").unlink()
    before = times(cache)
    assert fill(root, vae="other") == 2
    assert "move the cache away" in capsys.readouterr().err
    assert times(cache) == before
    assert fill(root) == 0
    assert LatentFolder(root, 16).vae_record.scaling_factor == 0.5


def test_a_whole_cache_of_ddts_needs_no_vae(root, cache):
    write_ddt_cache(root, 16)
    before = times(cache)
    assert main(["cache-latents", str(root), "--size", "16"]) == 0
    assert times(cache) == before


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_damaged_image_is_named_and_can_be_skipped(root, network, capsys, workers):
    (root / "cat/2.png").write_bytes((root / "cat/2.png").read_bytes()[:500])
    assert fill(root, "--num-workers", workers) == 2
    assert "2.png: the image is truncated" in capsys.readouterr().err
    assert fill(root, "--skip-damaged") == 0
    with pytest.raises(DataError, match=r"2\.png.*skip_damaged"):
        LatentFolder(root, 16)
    assert LatentFolder(root, 16, skip_damaged=True).targets == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--vae", "."], "cannot be loaded"),
        (["--vae", "no/such/folder"], "cannot be loaded"),
        (["--device", "gpu"], "--device gpu"),
        (["--batch-size", "0"], "--batch-size"),
    ],
)
def test_a_wrong_option_is_refused_and_writes_nothing(root, cache, options, said, capsys):
    assert fill(root, *options) == 2
    assert said in capsys.readouterr().err
    assert not cache.exists()
