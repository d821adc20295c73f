"""Film a run's kept policies side by side, from one start in Push-T. It makes the README's picture.

tacit train flow-bc --data pusht.zarr --obs state --keep-every 1000 --out runs/pusht
python examples/film_learning.py runs/pusht pusht.gif
"""

import sys
from pathlib import Path

import gymnasium
from PIL import Image, ImageDraw

import tacit

UPDATES, SIDE, CAPTION = (1000, 5000, 30_000), 240, 28


def film(path: Path) -> list[Image.Image]:
    env = gymnasium.make("gym_pusht:gym_pusht/PushT-v0", render_mode="rgb_array")
    controller = tacit.load_policy(path).controller(seed=0)
    (obs, _), frames, ended = env.reset(seed=0), [], False
    while not ended:
        obs, _, terminated, truncated, _ = env.step(controller.act(obs))
        frames.append(Image.fromarray(env.render()).resize((SIDE, SIDE)))
        ended = terminated or truncated
    return frames


def main(run: str, out: str) -> None:
    kept = {int(path.name.removeprefix("step-")): path for path in Path(run, "policies").iterdir()}
    films, sheets = [film(kept[updates]) for updates in UPDATES], []
    for step in range(0, max(map(len, films)), 3):
        sheets.append(sheet := Image.new("RGB", (SIDE * len(films), SIDE + CAPTION), "white"))
        for place, (updates, frames) in enumerate(zip(UPDATES, films, strict=True)):
            sheet.paste(frames[min(step, len(frames) - 1)], (place * SIDE, CAPTION))
            middle, text = ((place + 0.5) * SIDE, CAPTION / 2), f"after {updates:,} updates"
            ImageDraw.Draw(sheet).text(middle, text, "black", anchor="mm", font_size=15)
    palette = sheets[-1].quantize(16)
    first, *rest = (sheet.quantize(palette=palette, dither=Image.Dither.NONE) for sheet in sheets)
    first.save(out, save_all=True, append_images=rest, duration=100, loop=0)


if __name__ == "__main__":
    main(*sys.argv[1:])
