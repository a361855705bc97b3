import torch
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from pyro_gsnn.inference.distributions import PathMultivariateNormal


def test_the_correlated_normal_is_torchs_but_for_the_gradient_of_its_density():
    torch.manual_seed(0)
    loc = torch.randn(2, 1, 3, requires_grad=True)
    factor = (torch.rand(3, 3).tril() + torch.eye(3)).requires_grad_()
    ours = PathMultivariateNormal(loc, factor).expand((2, 4))
    theirs = MultivariateNormal(loc, scale_tril=factor).expand((2, 4))
    draws = []
    for each in (ours, theirs):
        torch.manual_seed(1)
        draws.append(each.rsample((5,)))
    assert_close(*draws)
    assert_close(ours.log_prob(draws[0]), theirs.log_prob(draws[0]))
    assert_close((ours.mean, ours.variance), (theirs.mean, theirs.variance))
    assert draws[0].requires_grad and not ours.log_prob(draws[0].detach()).requires_grad
