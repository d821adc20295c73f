"""Every shipped study, by the name that `tacit study` takes. Listing one here is all it needs."""

import pkgutil

from tacit.studies.study import Study

STUDIES = {
    "imitation": "tacit.studies.shipped.imitating:Imitation",
    "bail": "tacit.studies.shipped.learning_from_logs:LearningFromLogs",
    "few-shot-jungle": "tacit.studies.shipped.few_shot_jungle:FewShotJungle",
    "meta-airl": "tacit.studies.shipped.related_tasks:MetaAIRLStudy",
    "conventions-arms": "tacit.studies.shipped.conventions_arms:ConventionsArms",
    "conventions-blocks": "tacit.studies.shipped.conventions_blocks:ConventionsBlocks",
    "conventions-hanabi": "tacit.studies.shipped.conventions_hanabi:ConventionsHanabi",
    "epidemic": "tacit.studies.shipped.epidemic:EpidemicStudy",
}


def find(name: str) -> type[Study]:
    cls: type[Study] = pkgutil.resolve_name(STUDIES[name])
    return cls


def name_of(study: Study) -> str:
    cls = type(study)
    shipped = {path: name for name, path in STUDIES.items()}
    return shipped.get(f"{cls.__module__}:{cls.__name__}", cls.__name__)
