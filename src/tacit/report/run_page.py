"""The report of one run."""

import contextlib
from pathlib import Path
from typing import Any

from tacit.compat import migrations
from tacit.core import journal, storage
from tacit.core.errors import SettingError
from tacit.core.registry import SECTIONS
from tacit.core.wording import counted
from tacit.report import charts
from tacit.report.charts import Line
from tacit.report.page import Page
from tacit.report.section import Rows, Section

_Rows = list[dict[str, Any]]


def read_config(folder: Path) -> dict[str, Any]:
    """The config of the run in a folder. It is empty if there is none."""
    if not (path := folder / "config.json").is_file():
        return {}
    with storage.damaged(path):
        return migrations.config(storage.read_json(path))


def draw_run(folder: Path) -> Path:
    """Write `report.html` for a run, finished or not."""
    config, rows = read_config(folder), journal.read(folder / "metrics.jsonl")
    finished = (folder / "result.json").exists()
    result = storage.read_json(folder / "result.json") if finished else {}
    with storage.damaged(folder / "config.json"):
        where = f" in {config['env']}" if config["env"] else ""
        subtitle = f"{folder.resolve().name}, seed {config['seed']}"
        page = Page(f"{config['algorithm']}{where}", subtitle)
        if not finished:
            page.warning("This run has not finished. The page shows it up to its last checkpoint.")
        sections, (verdicts, figures) = _sections(config), summary(config, result)
        for name in (name for name in config["sections"] if name not in sections):
            page.warning(f"The part {name!r} is left out, as its package is not installed.")
        for verdict in verdicts:
            page.lead(verdict)
        page.headline(figures)
        for section in sections.values():
            section.draw(page, folder, result)
        if curve := learning_curve(config, rows, result):
            page.heading("Learning curve")
            page.charts(curve)
        _success_curve(page, config, rows, result)
        if drawn := diagnostics(config, rows):
            page.heading("Diagnostics")
            page.charts(*drawn)
        _inputs(page, config)
        _settings(page, config, result)
    page.write(folder / "report.html")
    return folder / "report.html"


def summary(config: dict[str, Any], result: dict[str, Any]) -> tuple[list[str], Rows]:
    """The verdicts, and the headline's figures."""
    sections = _sections(config).values()
    verdicts = [verdict for section in sections if (verdict := section.verdict(result))]
    figures = [(k.capitalize(), v) for each in sections for k, v in each.headline(result)]
    # A verdict has the data's return in its own units. Only a score needs another.
    return verdicts, figures + _headline(config, result, not verdicts or "return_mean" in result)


def _sections(config: dict[str, Any]) -> dict[str, Section]:
    """Those whose packages are installed."""
    found = {}
    for name in config["sections"]:
        with contextlib.suppress(SettingError):
            found[name] = SECTIONS.find(name)()
    return found


def success_figures(result: dict[str, Any]) -> list[tuple[str, str]]:
    """The success rate and the highest reward in words, if the environment reports success."""
    if result.get("success_rate") is None:
        return []
    low, high = result["success_interval"]
    found = [("success rate", f"{result['success_rate']:.1%} [{low:.1%}, {high:.1%}]")]
    if isinstance(highest := result["max_reward"], float):
        found.append(("max reward", f"{highest:.3g} ± {result['max_reward_std']:.3g}"))
    return found


def _headline(
    config: dict[str, Any], result: dict[str, Any], with_teacher: bool
) -> list[tuple[str, str]]:
    found = [(name.capitalize(), figure) for name, figure in success_figures(result)]
    if isinstance(result.get("return_mean"), float):
        score = f"{result['return_mean']:.5g} ± {result['return_std']:.3g}"
        found.append((f"Return over {counted(result['episodes'], 'episode')}", score))
    if with_teacher and config["expert_return"] is not None:
        found.append((f"The {config['teacher']}'s return", f"{config['expert_return']:.5g}"))
    reported = [name for name in config["metric_docs"] if name in result]
    found += [(_title(name), f"{result[name]:.3g}") for name in reported]
    if result:
        found.append((config["step_unit"].capitalize(), f"{result['steps']:,}"))
        found.append(("Training time", f"{result['seconds']:,.1f} s"))
    return found


def learning_curve(
    config: dict[str, Any], rows: _Rows, result: dict[str, Any]
) -> charts.Chart | None:
    final = {**result, "step": result.get("steps")}
    scored = [row for row in (*rows, final) if isinstance(row.get("return_mean"), float)]
    curves = []
    if scored:
        low, high = ([r["return_mean"] + s * r["return_std"] for r in scored] for s in (-1, 1))
        means = logged("Evaluation", scored, "return_mean")
        curves.append(means._replace(low=low, high=high, markers=True))
    if any("episode_return" in row for row in rows):
        curves.append(logged("Training episodes", rows, "episode_return"))
    if not curves or len(curves) == len(scored) == 1:  # The headline shows a lone score.
        return None
    expert = config["expert_return"]
    return charts.lines(
        "",
        curves,
        x_label=config["step_unit"],
        y_label="return",
        levels={} if expert is None else {config["teacher"].capitalize(): expert},
        caption="Returns are undiscounted, on the environment's own reward. Evaluation takes "
        "the most likely actions, and its band is one standard deviation over episodes.",
    )


def _success_curve(page: Page, config: dict[str, Any], rows: _Rows, result: dict[str, Any]) -> None:
    final = {**result, "step": result.get("steps")}
    scored = [row for row in (*rows, final) if row.get("success_rate") is not None]
    if len(scored) < 2:  # The headline shows a lone score.
        return

    def chart(name: str, caption: str, **band: Any) -> charts.Chart:
        line = logged(_title(name), scored, name)._replace(markers=True, **band)
        return charts.lines(_title(name), [line], x_label=config["step_unit"], caption=caption)

    low, high = zip(*(row["success_interval"] for row in scored), strict=True)
    caption = "The share of evaluation episodes in which any step succeeded, with its 95% interval."
    drawn = [chart("success_rate", caption, low=low, high=high)]
    drawn[0].figure["layout"]["yaxis"] |= {"range": [-0.03, 1.03], "tickformat": ".0%"}
    if isinstance(scored[0]["max_reward"], float):
        drawn.append(chart("max_reward", "The mean of those episodes' highest reward."))
    page.heading("Success")
    page.charts(*drawn)


def diagnostics(config: dict[str, Any], rows: _Rows) -> list[charts.Chart]:
    unit = config["step_unit"]
    return [
        charts.lines(_title(name), [logged(name, rows, name)], x_label=unit, caption=doc)
        for name, doc in config["metric_docs"].items()
        if any(name in row for row in rows)
    ]


def _inputs(page: Page, config: dict[str, Any]) -> None:
    page.heading("Inputs")
    data = config["data"]
    size = data and f"{counted(data['episodes'], 'episode')}, {counted(data['steps'], 'step')}"
    facts = {
        "Observations": config["observation_space"],
        "Actions": config["action_space"],
        "Data": size,
        "Hash of the data": config["data_hash"],
        **{
            f"Input {name}": len(given) if isinstance(given, list) else given
            for name, given in config["inputs"].items()
        },
        "Partners": "; ".join(config.get("partner_names", ())),
        "Hash of the starting policy": config["init"],
        "Hash of the learnt reward": config["reward"],
        "Path": f"{config['path']}, on {config['device']}",
        "Versions": ", ".join(f"{name} {version}" for name, version in config["versions"].items()),
    }
    page.table((name, value) for name, value in facts.items() if value)
    for note in config["notes"]:
        page.text(note)


def _settings(page: Page, config: dict[str, Any], result: dict[str, Any]) -> None:
    """A setting that was left to the run has the value that its result gives."""
    settings, docs = config["settings"], config["setting_docs"]
    chosen = {name: f"{result[name]} (chosen)" for name in result if settings.get(name, 0) is None}
    page.heading("Settings")
    rows = ((name, value, docs[name]) for name, value in (settings | chosen).items())
    page.table(rows, header=("Setting", "Value", "Meaning"))


def logged(label: str, rows: _Rows, name: str) -> Line:
    """A metric over the steps at which it was logged."""
    rows = [row for row in rows if name in row]
    return Line(label, [row["step"] for row in rows], [row[name] for row in rows])


def _title(name: str) -> str:
    words = name.replace("held_out", "held-out").replace("_", " ")
    return "KL" if name == "kl" else words.capitalize()
