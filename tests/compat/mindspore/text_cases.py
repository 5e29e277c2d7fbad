"""Text files, whose rows `text_cases.json` holds. Running this file on MindSpore 2.10 writes that."""

import random
import tempfile
from pathlib import Path

import recorded


def _cases():
    """The class, the contents of each file, and the options."""
    for text in ("a,b\nx,y\n,\nz,w\n", "a,b\n , \n,", 'a\n \n\n""\nx\n', "a, b\nx, y\n", 'a,b\n"x\r\ny","p""q"\n'):
        yield "CSVDataset", [text], {}
    yield "CSVDataset", ["a,b\n" + "x" * 200_000 + ",y\0z\n"], {}
    yield "CSVDataset", [",\nx,y\n"], {"column_names": ["p", "q"]}
    yield "CSVDataset", ["a\tb\n\t\nx\ty\n"], {"field_delim": "\t"}
    yield "CSVDataset", ["a,b\n1.0,1\n1.9,1e3\n-1.9, 7 \n +7 ,.5\n007,-1.\n"], {"column_defaults": [0, 0.0]}
    yield "CSVDataset", ["a,b\n1,2\n3,\n"], {"column_defaults": [5]}
    yield "TextFileDataset", ["a\rb\n\n \nc\x0cd\u2028e\t"], {}
    rng = random.Random(0)
    for turn in range(16):
        lengths = [*(rng.randint(0, 5) for _ in range(rng.randint(1, 4))), 1]
        options = {"num_parallel_workers": rng.choice([1, 2, 2]), "num_samples": rng.choice([None, None, 4])}
        if turn % 2:
            options |= {"num_shards": (shards := rng.randint(2, 3)), "shard_id": rng.randrange(shards)}
        texts = ["".join(f"{file}.{line}\n" for line in range(length)) for file, length in enumerate(lengths)]
        yield "TextFileDataset", texts, options


CASES = list(_cases())


def outcome(ds, kind, texts, options):
    """The columns' names, and then the rows. A long text is given by its length."""
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            Path(folder, str(number)).write_bytes(text.encode())
        dataset = getattr(ds, kind)(f"{folder}/*", shuffle=False, **options)
        rows = [[each.item() for each in row] for row in dataset.create_tuple_iterator(output_numpy=True)]
        return [dataset.get_col_names(), *([len(v) if len(str(v)) > 99 else v for v in row] for row in rows)]


if __name__ == "__main__":
    import mindspore as ms

    recorded.write(__file__, {str(number): outcome(ms.dataset, *case) for number, case in enumerate(CASES)}, None)
