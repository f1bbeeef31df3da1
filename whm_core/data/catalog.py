"""Where each benchmark comes from, and what a true copy looks like."""

from dataclasses import dataclass

from whm_core.errors import WhmError, suggest

_LIBRARY = (
    "https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/"
    "2b66e59ee19dac8f6f19fb5d4997f289fdfea357/"
)
_LSTNET = (
    "https://raw.githubusercontent.com/laiguokun/multivariate-time-series-data/"
    "7f402f185cc2435b5e66aed13a3b560ed142e023/"
)
_ETT = (
    "https://raw.githubusercontent.com/zhouhaoyi/ETDataset/"
    "1d16c8f4f943005d613b5bc962e9eeb06058cf07/"
)

SYNTHETIC = ("synthetic", "synthetic_cycle", "synthetic_walk")
MARKETS = ("SP500", "synthetic_market")


@dataclass(frozen=True, kw_only=True)
class Download:
    name: str
    paths: tuple[str, ...]  # under the data folder; a download is saved as the first
    credit: str
    url: str | None = None  # None for a part of a benchmark, which has no address of its own
    sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class Benchmark(Download):
    shape: tuple[int, int]
    values_sha256: str | None = None  # recognises the same numbers in another container
    clock: tuple[str, str] | None = None  # first time and step, for a file without a date column


def _ett(name: str, rows: int, sha256: str, values_sha256: str | None = None) -> Benchmark:
    path = f"ETT-small/{name}.csv"
    credit = "Electricity transformer load and oil temperature (Zhou et al. 2021, CC BY-ND 4.0)"
    return Benchmark(
        name=name,
        paths=(path,),
        shape=(rows, 7),
        credit=credit,
        url=_ETT + path,
        sha256=sha256,
        values_sha256=values_sha256,
    )


_ELECTRICITY = "Electricity use of Portuguese clients (UCI, Trindade 2015; Lai et al. 2018)"
_TRAFFIC = "Occupancy of San Francisco Bay freeways (Caltrans PeMS; Lai et al. 2018)"

BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        _ett("ETTh1", 17420, "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066"),
        _ett("ETTh2", 17420, "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b"),
        _ett(
            "ETTm1",
            69680,
            "6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e",
            "b2713bcafef140eaf4178c175d49bf49c38c49b4dc0a2db76a3e93e19d77bf7e",
        ),
        _ett(
            "ETTm2",
            69680,
            "db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd",
            "bbd44b0cc5a62c7ecdcc59ee81ea3970d313418ed02fe8c0b8c265fd2d020821",
        ),
        Benchmark(
            name="Weather",
            paths=("weather/weather.csv",),
            shape=(52696, 21),
            credit="Weather in Jena (Max Planck Institute for Biogeochemistry; Wu et al. 2021)",
            url=_LIBRARY + "weather/weather.csv",
            sha256="34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63",
        ),
        Benchmark(
            name="Electricity",
            paths=("electricity/electricity.csv",),
            shape=(26304, 321),
            credit=_ELECTRICITY,
            url=_LIBRARY + "electricity/electricity.csv",
            sha256="7e45845d54c5219bad0ae6bc1b5316cf8ff9cead5d33fa998a5a51c2e4a497ad",
        ),
        Benchmark(
            name="Traffic",
            paths=("traffic/traffic.csv",),
            shape=(17544, 862),
            credit=_TRAFFIC,
            url=_LIBRARY + "traffic/traffic.csv",
            sha256="cb06463d56fa17d87f47027cd9389ceae82a69eddee51cdb61480e120dab0b16",
        ),
        Benchmark(
            name="Exchange",
            paths=("exchange_rate/exchange_rate.txt.gz", "exchange_rate/exchange_rate.csv"),
            shape=(7588, 8),
            credit="Daily exchange rates of eight currencies (Lai et al. 2018)",
            url=_LSTNET + "exchange_rate/exchange_rate.txt.gz",
            sha256="6a4fbb561dcdee43f071a83badbeec9223a335552278348656738b556f1c2e9d",
            values_sha256="36aeff8e6e961439755e26d2bd9e6b3a04172f4a0e12d15f87a7ae405c4b12e1",
            clock=("1990-01-01", "1D"),
        ),
        Benchmark(
            name="Solar",
            paths=("Solar/solar_AL.txt.gz", "Solar/solar_AL.txt"),
            shape=(52560, 137),
            credit="Output of solar plants in Alabama (NREL; Lai et al. 2018)",
            url=_LSTNET + "solar-energy/solar_AL.txt.gz",
            sha256="1ae9329c3e1032acbb8dd080bfc397c44507006812a715d2788f172820489a1c",
            values_sha256="c523df1c7a89f5af291a0c16a7479336a069ceb3981ca8d6b9ce0b71a6bc9651",
            clock=("2006-01-01", "10min"),
        ),
        Benchmark(
            name="electricity_partial",
            paths=("partial/electricity_0_OT.csv",),
            shape=(26304, 2),
            credit=f"Columns 0 and OT of: {_ELECTRICITY}",
        ),
        Benchmark(
            name="traffic_partial",
            paths=("partial/traffic_0_to_19.csv",),
            shape=(17544, 20),
            credit=f"Columns 0 to 19 of: {_TRAFFIC}",
        ),
    )
}

DATASETS = (*BENCHMARKS, *SYNTHETIC)


def dataset_name(name: str, *, known: tuple[str, ...] = DATASETS) -> str:
    """A data set's name as results spell it, from any capitalisation."""
    for spelling in known:
        if spelling.lower() == name.lower():
            return spelling
    raise WhmError(f"There is no data set {name!r}. {suggest(name, known)}")
