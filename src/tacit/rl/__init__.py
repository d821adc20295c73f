"""The algorithm protocol, the one training loop, and the learners that are given a reward."""

from tacit.rl.algorithm import Algorithm as Algorithm
from tacit.rl.algorithm import Cadence as Cadence
from tacit.rl.algorithm import Constant as Constant
from tacit.rl.algorithm import Input as Input
from tacit.rl.algorithm import Inputs as Inputs
from tacit.rl.algorithm import Learner as Learner
from tacit.rl.algorithm import Metrics as Metrics
from tacit.rl.algorithm import NeuralAlgorithm as NeuralAlgorithm
from tacit.rl.algorithm import Problem as Problem
from tacit.rl.critic import QCritic as QCritic
from tacit.rl.critic import polyak_update as polyak_update
from tacit.rl.critic import td_target as td_target
from tacit.rl.optimiser import OptState as OptState
from tacit.rl.trainer import Trainer as Trainer
