"""Small molecule data for tests."""

import itertools

from mmtrain.plugins.chem import Graph, GraphBatch
from mmtrain.plugins.chem.molecules import featurize

DRUGS = [
    "CC(=O)Oc1ccccc1C(=O)O",
    "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
    "CC(C)Cc1ccc(cc1)[C@@H](C)C(=O)O",
    "CC/C(=C(\\c1ccccc1)c1ccc(OCCN(C)C)cc1)c1ccccc1",
    "C[C@]12CC[C@H]3[C@H]([C@@H]1CC[C@]2(C#C)O)CCc1cc(O)ccc13",
    "CC1(C)S[C@@H]2[C@H](NC(=O)Cc3ccccc3)C(=O)N2[C@H]1C(=O)[O-].[K+]",
    "OC(=O)c1cn(C2CC2)c2cc(N3CCNCC3)c(F)cc2c1=O",
    "COc1cc(CNC(=O)CCCC/C=C/C(C)C)ccc1O",
]
RINGS = ["c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CC1", "c1ccsc1", "C1CCOC1", "C1CCNCC1", "c1ccc2ccccc2c1"]


def batch_of(smiles):
    molecules = [featurize([text]) for text in smiles]
    return GraphBatch.of([Graph(molecule.atoms, molecule.bonds) for molecule in molecules])


def series(count):
    """So many different SMILES: chains of C and O on each of `RINGS` in turn."""
    links = (chain for size in itertools.count(1) for chain in itertools.product(["C", "OC"], repeat=size))
    return list(itertools.islice(("".join(chain) + ring for chain in links for ring in RINGS), count))


def write_assay(path, smiles):
    """A table whose label `y` is the share of oxygen, which a network can learn."""
    rows = [f"m{n},{text},{text.count('O') / len(text):.4f}\n" for n, text in enumerate(smiles)]
    path.write_text("id,smiles,y\n" + "".join(rows))
    return path
