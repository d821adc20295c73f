site_name: Tacit
site_description: Reinforcement learning when nobody can write down the reward.
strict: true
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3

nav:
  - index.md
  - migrating.md
  - Guides:
      - demonstrations.md
      - preferences.md
      - logs.md
      - reward-inference.md
      - routes.md
      - partners.md
      - overcooked.md
      - tradeoffs.md
  - Using Tacit:
      - data.md
      - environments.md
      - runs.md
      - notebooks.md
      - networks.md
      - deployment.md
      - studies.md
  - Results:
      - results/imitation.md
      - results/preferences.md
      - results/logs.md
      - results/inverse.md
      - results/partners.md
      - results/tradeoffs.md
      - results/loading.md
      - performance.md
  - Algorithms:
      - Demonstrations:
          - algorithms/bc.md
          - algorithms/flow-bc.md
          - algorithms/dagger.md
          - algorithms/gail.md
          - algorithms/airl.md
          - algorithms/dac.md
          - algorithms/sqil.md
          - algorithms/density.md
      - Comparisons:
          - algorithms/preferences.md
      - Logs:
          - offline-methods.md
          - algorithms/improve.md
          - algorithms/bail.md
          - algorithms/bail-progressive.md
          - algorithms/top-share.md
          - algorithms/iql.md
          - algorithms/td3bc.md
          - algorithms/fqe.md
      - Reward inference:
          - algorithms/mce-irl.md
          - algorithms/maxent-irl.md
          - algorithms/population-irl.md
          - algorithms/pooled-irl.md
          - algorithms/shared-irl.md
          - algorithms/meta-airl.md
          - algorithms/pooled-airl.md
      - Partners:
          - algorithms/modular-ppo.md
          - algorithms/maml.md
          - algorithms/self-play.md
      - Competing costs:
          - algorithms/nsga2.md
          - algorithms/goal-dqn.md
          - algorithms/goal-sac.md
      - With a reward:
          - algorithms/ppo.md
          - algorithms/sac.md
          - algorithms/dqn.md
          - algorithms/value-iteration.md
  - Reference:
      - Data:
          - formats.md
          - columns.md
          - imported-policies.md
      - Environments:
          - environment-reference.md
          - builtin-environments.md
          - tabular.md
          - games.md
          - epidemic.md
      - five-steps.md
      - sources.md
      - api.md
      - architecture.md
