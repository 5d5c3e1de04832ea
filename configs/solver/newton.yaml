# Second-order steps, coarse to fine.
name: newton
