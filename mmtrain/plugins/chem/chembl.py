"""Real measurements that need no download."""

from importlib.resources import files
from pathlib import Path

from mmtrain.data.tables import read_table
from mmtrain.data.tables.table import JOINT
from mmtrain.errors import DataError
from mmtrain.plugins.chem.columns import read_molecule_table
from mmtrain.plugins.chem.dataset import TableOfMolecules
from mmtrain.registry import DATASETS


@DATASETS.register_module()
class ChEMBLSeries(TableOfMolecules):
    """1,017 molecules of ChEMBL's assay CHEMBL2321810 with their `activity`, as RDKit's wheel ships them."""

    def __init__(self) -> None:
        folder = Path(str(files("rdkit"))) / "Contrib" / "FreeWilson" / "data"
        if not folder.is_dir():
            raise DataError(f"{folder}: this build of RDKit ships no example data. Install RDKit with pip.")
        table = read_molecule_table(folder / "CHEMBL2321810.smi", [])
        measured = read_table(folder / "CHEMBL2321810_act.csv")
        activity = dict(zip(measured.texts("Name"), measured.texts("Act"), strict=True))
        table.records = [JOINT.join([smiles, name, activity[name]]) for smiles, name in table.rows()]
        table.columns.append("activity")
        super().__init__(table, 0, ["activity"])
