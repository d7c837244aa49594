"""Eight sets of MoleculeNet (Wu et al., arXiv 1703.00564)."""

from pathlib import Path
from typing import Any, NamedTuple

from mmtrain.data.downloads import download
from mmtrain.errors import ConfigError, DataError, Mistake, suggest
from mmtrain.files import data_root
from mmtrain.plugins.chem.columns import find_smiles, read_molecule_table
from mmtrain.plugins.chem.dataset import TableOfMolecules
from mmtrain.registry import DATASETS

URL = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets"


class Listing(NamedTuple):
    """`targets` names the columns, or counts them where they are all but the SMILES and an id."""

    file: str
    rows: int
    targets: tuple[str, ...] | int


SETS = {
    "esol": Listing("delaney-processed.csv", 1128, ("measured log solubility in mols per litre",)),
    "freesolv": Listing("SAMPL.csv", 642, ("expt",)),
    "lipophilicity": Listing("Lipophilicity.csv", 4200, ("exp",)),
    "bbbp": Listing("BBBP.csv", 2050, ("p_np",)),
    "bace": Listing("bace.csv", 1513, ("Class",)),
    "clintox": Listing("clintox.csv.gz", 1484, ("FDA_APPROVED", "CT_TOX")),
    "sider": Listing("sider.csv.gz", 1427, 27),
    "tox21": Listing("tox21.csv.gz", 7831, 12),
}


@DATASETS.register_module()
class MoleculeNet(TableOfMolecules):
    """A set of MoleculeNet by name. It lives in `$MMTRAIN_DATA/moleculenet`, and is downloaded if missing."""

    def __init__(self, name: str) -> None:
        if mistakes := self.check_arguments(dict(name=name)):
            raise ConfigError(*mistakes)
        listing = SETS[name.lower()]
        path = _fetch(listing.file)
        table = read_molecule_table(path, [])
        smiles = find_smiles(table)
        if isinstance(listing.targets, int):
            targets = [column for column in table.columns if column not in (table.columns[smiles], "mol_id")]
            count = listing.targets
        else:
            targets, count = [name for name in listing.targets if name in table.columns], len(listing.targets)
        if (len(table), len(targets)) != (listing.rows, count):
            raise DataError(
                f"{path}: {name} has {listing.rows:,} rows and {count} target columns, but this file has "
                f"{len(table):,} and {len(targets)}. Delete it to download it again, "
                "or read it with MoleculeDataset."
            )
        super().__init__(table, smiles, targets)

    @classmethod
    def check_arguments(cls, args: dict[str, Any]) -> list[Mistake]:
        if "name" not in args or (name := str(args["name"])).lower() in SETS:
            return []
        return [Mistake(f"MoleculeNet has no set {name!r}.{suggest(name, SETS)}", "name")]


def _fetch(file: str) -> Path:
    folder = data_root() / "moleculenet"
    unpacked = folder / file.removesuffix(".gz")
    return unpacked if unpacked.exists() else download(f"{URL}/{file}", folder / file)
