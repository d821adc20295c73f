"""Encoders, torsos and heads, and the policies and rewards that are made of them."""

from tacit.nn.agent import Agent as Agent
from tacit.nn.agent import FrameStack as FrameStack
from tacit.nn.distributions import FORBIDDEN as FORBIDDEN
from tacit.nn.distributions import Distribution as Distribution
from tacit.nn.encoder import Encoder as Encoder
from tacit.nn.encoder import WholeNumberEncoder as WholeNumberEncoder
from tacit.nn.heads import LEAST_CLONED_STD as LEAST_CLONED_STD
from tacit.nn.heads import CategoricalHead as CategoricalHead
from tacit.nn.heads import GaussianHead as GaussianHead
from tacit.nn.heads import Head as Head
from tacit.nn.layers import Activation as Activation
from tacit.nn.policy import Params as Params
from tacit.nn.policy import Policy as Policy
from tacit.nn.reward import Reward as Reward
from tacit.nn.torsos import MLP as MLP
from tacit.nn.torsos import Architecture as Architecture
from tacit.nn.torsos import Ensemble as Ensemble
from tacit.nn.torsos import Torso as Torso
