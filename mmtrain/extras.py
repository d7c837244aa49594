"""Optional packages, and the extra that installs each."""

from importlib.util import find_spec

from mmtrain.errors import ConfigError

EXTRAS = {
    "PIL": "vision",
    "diffusers": "latent",
    "flwr": "flower",
    "foolbox": "attack",
    "rdkit": "chem",
    "scipy": "attack",
    "timm": "vision",
    "torchvision": "vision",
}


def require(package: str, user: str) -> None:
    """Refuse if `package`, which `user` needs, is not installed. Nothing is imported."""
    try:
        found = find_spec(package) is not None
    except ImportError:
        found = False
    if not found:
        target = f'"mmtrain[{EXTRAS[package]}]"' if package in EXTRAS else package
        raise ConfigError(f"{user} needs {package}, which is not installed. Run: pip install {target}")
