import train_with_rigidity


def test_the_loss_makes_the_network_more_accurate_and_more_rigid():
    (error_without, energy_without), (error, energy) = train_with_rigidity.main(steps=100)
    assert error < error_without and energy < energy_without / 2
