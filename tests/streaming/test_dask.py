"""Dask collections, on the local scheduler and on worker processes."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import lmfast
import numpy as np
import pandas as pd
import pytest
from chunking import GENERATIVE, REGRESSIONS, assert_same
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression


def unknown_lengths(values, rows):
    array = da.from_array(values, rows)
    return array[array == array]


@pytest.mark.parametrize("model", REGRESSIONS)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda v: da.from_array(v, 100),
        lambda v: da.from_array(v, ((1, 0, 700, 299),)),
        lambda v: unknown_lengths(v, 110),
        lambda v: dd.from_pandas(pd.Series(v), npartitions=3),
        np.ndarray.tolist,
    ],
)
def test_arrays_with_any_chunking_of_the_others(rng, model, wrap):
    X, y = regression(model, rng, 1000, 4)
    weights, cluster, fit = rng.random(1000), rng.integers(0, 40, 1000), getattr(lmfast, model)
    got = fit(
        da.from_array(X, (100, 3)), wrap(y), sample_weight=wrap(weights), cluster=wrap(cluster)
    )
    assert_same(got, fit(X, y, sample_weight=weights, cluster=cluster))


@pytest.mark.parametrize("model", [*GENERATIVE, "logistic", "multinomial"])
def test_predictions_are_lazy(rng, model):
    X, y = regression("logistic", rng, 1000, 3)
    words, reads = np.array(["no", "yes"])[y.astype(int)], []
    lazy = da.from_array(X, 300).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    fit, expected = getattr(lmfast, model)(lazy, words), getattr(lmfast, model)(X, words)
    reads.clear()
    methods = ["predict_proba", "predict_log_proba", "decision_function", "predict"]
    results = [getattr(fit, method)(lazy) for method in methods]
    assert not reads
    for method, result in zip(methods, results, strict=True):
        right = getattr(fit, method)(X)
        assert (result.shape, result.dtype) == (right.shape, right.dtype)
        (assert_array_equal if method == "predict" else assert_allclose)(result.compute(), right)
    assert_allclose(fit.predict_proba(X), expected.predict_proba(X), atol=1e-7)


def test_frames_and_formulas(rng):
    table = pd.DataFrame({"a": rng.normal(size=900), "city": np.repeat(list("zyx"), 300)})
    table["y"], table["shift"] = rng.integers(0, 2, 900), rng.normal(size=900)
    table.loc[5, "a"] = np.nan
    frame, columns = dd.from_pandas(table, npartitions=4), ["a", "city"]
    got = lmfast.logistic("y ~ a * city", frame, offset="shift")
    assert_same(got, lmfast.logistic("y ~ a * city", table, offset="shift"))
    assert_allclose(got.predict_proba(frame).compute(), got.predict_proba(table))
    got = lmfast.ols(frame[columns], frame.y.repartition(npartitions=3), missing="drop")
    assert_same(got, lmfast.ols(table[columns], table.y, missing="drop"))
    assert_allclose(got.residuals(frame, table.y).compute(), got.residuals(table, table.y))
    assert_allclose(
        got.predict_interval(frame, "prediction").compute(),
        got.predict_interval(table, "prediction"),
    )
    with pytest.raises(ValueError, match="index of y differs"):
        lmfast.ols(frame[columns], table.y[::-1], missing="drop")
    with pytest.raises(ValueError, match="y has 899 rows, but there are 900"):
        lmfast.ols(frame[columns], frame.y[frame.a.notnull()], missing="drop")


def test_labels_in_memory_keep_their_meaning(rng):
    X, y = regression("logistic", rng, 300, 2)
    labels, cluster = pd.Categorical.from_codes(y.astype(int), ["z", "a"]), [1, "one", (2, 3)] * 100
    got = lmfast.logistic(da.from_array(X, 70), labels, cluster=pd.array(cluster, object))
    assert_same(got, lmfast.logistic(X, y, cluster=np.arange(300) % 3))


def test_a_graph_that_is_not_repeatable_is_refused(rng):
    X = da.zeros((600, 2), chunks=(200, 2)).map_blocks(lambda block: rng.normal(size=block.shape))
    with pytest.raises(ValueError, match="other rows on a later pass"):
        lmfast.logistic(X, rng.integers(0, 2, 600))


@pytest.mark.parametrize("how", ["merge", "set_index", "unseeded"])
def test_collections_that_belong_together_come_from_one_graph(rng, how):
    x = rng.normal(size=20_000)
    table = pd.DataFrame({"x": x, "y": 2 * x, "w": np.exp(x), "k": np.arange(len(x)) * 79 % 100})
    rows = dd.from_pandas(table, 6)
    frame = {
        "merge": lambda: rows.merge(dd.from_pandas(pd.DataFrame({"k": range(100)}), 3), on="k"),
        "set_index": lambda: rows.set_index("k"),
        "unseeded": lambda: rows.map_partitions(lambda part: part.sample(frac=1).reset_index()),
    }[how]()
    for y in (frame.y, frame.y.repartition(npartitions=2)):
        fit = lmfast.ols(frame[["x"]], y, sample_weight=frame.w, cov="HC1")
        assert_allclose(fit.params, [0, 2], atol=1e-9)
        if how == "unseeded" or y.npartitions == frame.npartitions:
            assert abs(fit.residuals(frame[["x"]], y).compute()).max() < 1e-9
    if how != "unseeded":
        with pytest.raises(ValueError, match="shuffle X apart from y"):
            fit.residuals(frame[["x"]], y)
        for y in (frame.y.to_dask_array(), frame.y.compute()):
            with pytest.raises(ValueError, match="same shuffle"):
                lmfast.ols(frame[["x"]].to_dask_array(), y)


@pytest.mark.parametrize("how", ["merge", "set_index", "twice"])
def test_a_shuffled_frame_stays_paired_with_its_own_columns(rng, how):
    x = rng.normal(size=4000)
    table = pd.DataFrame({"x": x, "y": 2 * x, "w": np.exp(x), "k": rng.integers(0, 50, len(x))})
    rows, keys = dd.from_pandas(table, 6), dd.from_pandas(pd.DataFrame({"k": range(50)}), 3)
    with dask.config.set({"dataframe.shuffle.method": "disk"}):
        frame = {
            "merge": lambda: rows.merge(keys, on="k", broadcast=False),
            "set_index": lambda: rows.set_index("k"),
            "twice": lambda: rows.shuffle("w").set_index("k"),
        }[how]()
        fit = lmfast.ols("y ~ x", frame, sample_weight=frame.w)
        assert_allclose(fit.params, [0, 2], atol=1e-9)
        assert abs(fit.residuals(frame, frame.y).compute()).max() < 1e-9
        opaque = frame.map_partitions(lambda part: part[["x"]])
        assert_allclose(lmfast.ols(opaque, frame.y).params, [0, 2], atol=1e-9)
        held = frame.persist()
        assert_allclose(lmfast.ols(held[["x"]], held.y).params, [0, 2], atol=1e-9)
        both = frame.map_partitions(lambda part: part.assign(p=fit.predict(part))).compute()
        assert_allclose(both.p, both.y, atol=1e-9)


SHUFFLES = {
    "set_index": lambda rows: rows.set_index("k"),
    "shuffle": lambda rows: rows.shuffle("k"),
    "sort": lambda rows: rows.sort_values("k"),
    "merge": lambda rows: rows.merge(
        dd.from_pandas(pd.DataFrame({"k": range(50), "z": 1}), 3), on="k", broadcast=False
    ),
}
AFTERWARDS = {
    "nothing": lambda frame: frame,
    "reset": lambda frame: frame.reset_index(drop=True),
    "filter": lambda frame: frame[frame.x > -2].assign(v=1),
}


@pytest.fixture
def doubled(rng):
    x = rng.normal(size=2000)
    return pd.DataFrame({"x": x, "y": 2 * x, "w": np.exp(x), "k": rng.integers(0, 50, len(x))})


@pytest.mark.parametrize("then", AFTERWARDS)
@pytest.mark.parametrize("how", SHUFFLES)
def test_columns_persisted_apart_after_a_shuffle_are_never_mispaired(doubled, how, then):
    frame = AFTERWARDS[then](SHUFFLES[how](dd.from_pandas(doubled, 6)))
    X, y = frame[["x"]].persist(), frame.y.persist()
    if X.compute().index.is_unique and X.compute().x.equals(y.compute() / 2):
        return  # The two runs agree by chance, and the index may show it.
    for call in (lmfast.ols, lambda *data: lmfast.ols([0, 1], [0, 2]).residuals(*data).compute()):
        with pytest.raises(ValueError, match=r"computed apart|index of y differs"):
            call(X, y)


def test_a_y_in_memory_from_another_run_of_a_merge_is_refused(doubled):
    frame = SHUFFLES["merge"](dd.from_pandas(doubled, 6))
    with pytest.raises(ValueError, match="computed apart"):
        lmfast.ols(frame[["x"]].persist(), frame.y.compute())
    held = frame.persist()
    assert_allclose(lmfast.ols(held[["x"]], held.y.compute().to_numpy()).coef, 2)


@pytest.mark.parametrize("how", SHUFFLES)
def test_columns_persisted_together_stay_paired(doubled, how):
    frame = SHUFFLES[how](dd.from_pandas(doubled, 6))
    assert_allclose(lmfast.ols(*dask.persist(frame[["x"]], frame.y)).coef, 2)
    held = frame.persist()
    assert_allclose(lmfast.ols(held[["x"]].persist(), held.y.persist()).coef, 2)


def test_columns_persisted_apart_are_paired_if_their_order_is_known(doubled, tmp_path):
    rows = dd.from_pandas(doubled, 4)
    rows.to_csv(tmp_path / "*.csv", index=False)
    for k in range(2):
        doubled[k::2].to_parquet(tmp_path / f"{k}.parquet", index=False)
    rows.to_parquet(tmp_path / "labelled")
    for frame in (
        rows,
        rows.repartition(npartitions=1),
        rows[rows.x > 0].clear_divisions(),
        rows.set_index("w"),
        dd.read_csv(tmp_path / "*.csv").dropna(),
        dd.read_csv(tmp_path / "*.csv").repartition(npartitions=2),
        dd.concat([dd.read_csv(tmp_path / "*.csv")] * 2),
        dd.from_map(pd.read_csv, sorted(tmp_path.glob("*.csv"))),
        dd.read_parquet(tmp_path / "*.parquet").map_partitions(pd.DataFrame.copy),
        dd.read_parquet(tmp_path / "labelled").repartition(npartitions=2),
    ):
        assert_allclose(lmfast.ols(frame[["x"]].persist(), frame.y.persist()).coef, 2)
        assert_allclose(lmfast.ols(*dask.persist(frame[["x"]], frame.y)).coef, 2)
    repeated = doubled.set_index("k").sort_index()
    X, y = dd.from_pandas(repeated[["x"]], 4), dd.from_pandas(repeated.y, 4)
    assert_allclose(lmfast.ols(X, y).coef, 2)
    assert_allclose(lmfast.ols(X.persist(), y.persist()).coef, 2)


@pytest.mark.parametrize("then", AFTERWARDS)
@pytest.mark.parametrize("how", SHUFFLES)
def test_predictions_share_the_shuffle_of_their_frame(doubled, how, then):
    frame = AFTERWARDS[then](SHUFFLES[how](dd.from_pandas(doubled, 6)))
    fit = lmfast.ols("y ~ x", doubled)
    for X in (frame, frame[["x"]], frame.x):
        both = frame.assign(p=fit.predict(X))
        for got in (both.compute(), both[["p", "y"]].compute(), both.head(20)):
            assert_allclose(got.p, got.y, atol=1e-9)
        assert_allclose(*dask.compute(fit.predict(X), frame.y), atol=1e-9)
    bounds, y = dask.compute(fit.predict_interval(frame), frame.y)
    assert_allclose(bounds[1], y, atol=1e-9)
    gaps, y = dask.compute(fit.residuals(frame, 2 * frame.y), frame.y)
    assert_allclose(gaps, y, atol=1e-9)


def test_labels_are_predicted_after_a_shuffle(doubled):
    doubled["sign"] = np.where(doubled.x > 0, "plus", "minus")
    fit = lmfast.lda("sign ~ x", doubled)
    frame = dd.from_pandas(doubled, 6).shuffle("k", npartitions=80)  # Some partitions are empty.
    got = frame.assign(label=fit.predict(frame), p=fit.predict_proba(frame)[1]).compute()
    assert_array_equal(got.label, fit.predict(got))
    assert_allclose(got.p, fit.predict_proba(got)[:, 1])


def test_frames_that_were_shuffled_apart_are_refused(rng):
    rows = dd.from_pandas(pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "y"]), 4)
    rows["k"] = rows.x.round()
    for y in (rows.y, rows[["y", "k"]].shuffle("k").y):
        with pytest.raises(ValueError, match="same shuffle"):
            lmfast.ols(rows.shuffle("k")[["x"]], y)
    with pytest.raises(ValueError, match="index of y differs"):
        lmfast.ols(rows[["x"]].persist(), rows.y.map_partitions(lambda y: y[::-1]).persist())


def test_slices_of_one_array_are_computed_together(rng):
    rows = da.from_array(np.outer(rng.normal(size=900), [1, 2]), (300, 2))
    shuffled = rows.map_blocks(lambda block: np.random.default_rng().permutation(block))
    assert_allclose(lmfast.ols(shuffled[:, :1], shuffled[:, 1]).coef, 2)


def test_only_the_columns_in_use_are_read_from_parquet(rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(900, 30))).add_prefix("c")
    dd.from_pandas(table, 9).to_parquet(tmp_path)
    frame, columns = dd.read_parquet(tmp_path), ["c1", "c2", "c3", "c4"]
    widths = []

    def scheduler(graph, keys, **options):
        def note(key, result, *_):
            widths.extend(result.shape[1:] if isinstance(result, pd.DataFrame) else ())

        return dask.get(graph, keys, callbacks=[(None, None, None, note, None)])

    with dask.config.set(scheduler=scheduler):
        fit = lmfast.ols(frame[columns], frame.c0)
    assert_same(fit, lmfast.ols(table[columns], table.c0))
    assert max(widths, default=0) <= 5


def test_only_summaries_come_back(rng):
    X, y = regression("logistic", rng, 40_000, 3)
    sizes = []

    def scheduler(graph, keys, **options):
        results = dask.get(graph, keys, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    with dask.config.set(scheduler=scheduler):
        lmfast.logistic(da.from_array(X, 2000), da.from_array(y, 2000), cov="HC3")
    assert 0 < max(sizes) < 3000


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_worker_processes_and_the_death_of_one(rng, tmp_path):
    X, y = regression("logistic", rng, 4000, 4)

    def read(block, block_id=None):
        """Its worker dies on the third reading of one block, which is in the midst of a fit."""
        if block_id[0] == 5:
            with (tmp_path / "reads").open("a") as log:
                print(os.getpid(), file=log)
            if len((tmp_path / "reads").read_text().split()) == 3:
                os._exit(1)
        return block

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        rows, labels = dask.persist(da.from_array(X, 400), da.from_array(y, 700))
        undisturbed = lmfast.logistic(rows, labels)
        assert_same(undisturbed, lmfast.logistic(X, y))
        assert_same(lmfast.ols(rows, labels, cov="HC1"), lmfast.ols(X, y, cov="HC1"))
        assert_allclose(undisturbed.predict_proba(rows).compute(), undisturbed.predict_proba(X))
        disturbed = lmfast.logistic(rows.map_blocks(read, meta=X[:0]), labels)
    readers = (tmp_path / "reads").read_text().split()
    assert readers[3:]
    assert readers[2] not in readers[3:]
    assert_array_equal(disturbed.params, undisturbed.params)
    assert_array_equal(disturbed.stderr, undisturbed.stderr)
