"""Train an expert, record it, and imitate it from the recording alone."""

import tempfile
from pathlib import Path

import tacit

ENV = "Acrobot-v1"

Path("runs").mkdir(exist_ok=True)
folder = Path(tempfile.mkdtemp(prefix="demo-", dir="runs"))

expert = tacit.train(tacit.PPO(), ENV, steps=300_000, out=folder / "expert")
print(f"expert, from the reward    {expert.score}", flush=True)

data = tacit.collect(expert.policy, ENV, episodes=20)
data.save(folder / "demonstrations.tacit")
print(f"recorded                   {len(data)} episodes, {data.steps:,} steps", flush=True)

learner = tacit.train(tacit.GAIL(), ENV, data, steps=400_000, out=folder / "gail")
print(f"GAIL, from the recording   {learner.score}")
print(f"report                     {folder / 'gail' / 'report.html'}")
