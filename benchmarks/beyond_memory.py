"""Fits up to 100 million × 20 generated rows (16 GB) in a process that is capped at 1 GiB."""

import resource
import time

import lmfast
import machine
import numpy as np

CAP, CHUNK_ROWS, COLUMNS = 2**30, 100_000, 20
TRUTH = np.linspace(-1, 1, COLUMNS)


class Generated(lmfast.Chunks):
    """Keeps the time that making the rows takes apart from the fit's."""

    def __init__(self, model, rows):
        super().__init__(self.chunks)
        self.model, self.rows, self.seconds, self.made = model, rows, 0.0, 0

    def chunks(self):
        for seed in range(self.rows // CHUNK_ROWS):
            start, rng = time.perf_counter(), np.random.default_rng(seed)
            X = rng.random((CHUNK_ROWS, COLUMNS))
            y = np.einsum("ij,j->i", X, TRUTH) + rng.logistic(size=CHUNK_ROWS)
            self.seconds += time.perf_counter() - start
            self.made += CHUNK_ROWS
            yield X, y if self.model == "ols" else y > 0


def main():
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))  # all memory, and so resident memory too
    print("\n| fit | rows | passes | s | of that, lmfast | its ns a row | peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for model in ("ols", "logistic"):
        for rows in (10**6, 10**7, 10**8):
            chunks, start = Generated(model, rows), time.perf_counter()
            fit = getattr(lmfast, model)(chunks)
            total = time.perf_counter() - start
            assert (abs(fit.coef - TRUTH) < 5 * fit.stderr[1:]).all()
            own = total - chunks.seconds
            peak = machine.resident_bytes("VmHWM") / 1e6
            print(
                f"| {model} | {rows:,} | {chunks.made / rows:.1f} | {total:.2f} | {own:.2f} "
                f"| {1e9 * own / rows:.0f} | {peak:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
