# Adam on the same terms, through autograd.
name: adam
