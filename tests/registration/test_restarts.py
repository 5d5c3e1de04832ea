import numpy as np
from examples import bust

from fit_samples import error, far_away, pair_of
from fitmesh.geometry.shape import Shape
from fitmesh.registration.options import Options
from fitmesh.registration.preprocess.pair import prepare_pair
from fitmesh.registration.restarts import challenged, followed


def test_a_fit_that_is_back_to_front_is_followed_but_does_not_survive_a_challenge():
    source = Shape(*bust.mesh(bust.HEAD, 700))
    truth = bust.specimen(source.vertices, 1)
    target, start = Shape(far_away(truth), source.faces), far_away(truth * np.array([-1, 1, -1]))
    pair = prepare_pair(pair_of(target, source).template, target, None, start, Options(threads=1))
    kept, found = (find(pair, False).finalists[0].last.vertices() for find in (followed, challenged))
    assert error(found, target.vertices) < 2 < 20 < error(kept, target.vertices)
