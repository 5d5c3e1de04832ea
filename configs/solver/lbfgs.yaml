# L-BFGS on the same terms, through autograd.
name: lbfgs
