"""What must hold for any model on any engine. A test class inherits this and supplies `dp`."""

import numpy as np
from ase import Atoms, units
from ase.md.verlet import VelocityVerlet
from scipy.spatial.transform import Rotation

from support.structures import alloy, evaluate, only, sheared
from support.tolerances import assert_agree

DIFFERENCE_STEP = 1e-5
# A model whose slopes were all below this would agree with forces and stresses of zero.
LEAST_SLOPE = 1e-4


def small_crystal():
    """Return eight atoms in a triclinic cell that is narrower than any model's cutoff."""
    return sheared(alloy((1, 1, 2)))


def energy_slopes(dp, changed):
    """Return the slopes of the energy of `changed(matrix)` by each element of a 3 x 3 matrix.

    They are central differences around a matrix of zeros.
    """
    slopes = np.zeros((3, 3))
    for index in np.ndindex(3, 3):
        change = np.zeros((3, 3))
        change[index] = DIFFERENCE_STEP
        rise = dp.get_potential_energy(changed(change)) - dp.get_potential_energy(changed(-change))
        slopes[index] = rise / (2 * DIFFERENCE_STEP)
    assert np.abs(slopes).max() > LEAST_SLOPE
    return slopes


def energy_ranges(dp, duration, steps):
    """Return how much the total and the potential energy vary in a run of molecular dynamics."""
    atoms = small_crystal()
    atoms.set_velocities(np.random.default_rng(0).normal(0, 0.02, (len(atoms), 3)))
    atoms.calc = dp
    run = VelocityVerlet(atoms, duration / steps).irun(steps)
    energies = [(atoms.get_total_energy(), atoms.get_potential_energy()) for _ in run]
    return np.ptp(energies, axis=0)


class Physics:
    """Tests of the fixture `dp`, which is a calculator in float64 for Cu and Au."""

    def test_forces_are_the_gradient(self, dp):
        def with_three_atoms_moved(moves):
            atoms = small_crystal()
            atoms.positions[:3] += moves
            return atoms

        slopes = energy_slopes(dp, with_three_atoms_moved)
        forces = dp.get_forces(small_crystal())
        assert_agree({"forces": forces[:3]}, {"forces": -slopes}, "differences")

    def test_stress_is_the_gradient(self, dp):
        def strained(strain):
            atoms = small_crystal()
            atoms.set_cell(atoms.cell @ (np.eye(3) + strain), scale_atoms=True)
            return atoms

        slopes = energy_slopes(dp, strained)
        atoms = small_crystal()
        atoms.calc = dp
        virial = -atoms.get_stress(voigt=False) * atoms.get_volume()
        assert_agree({"virial": virial}, {"virial": -slopes}, "differences", len(atoms))

    def test_rotation_and_mirror(self, dp):
        """DPA-4 tells a structure from its mirror image, in DeePMD-kit too, so it only turns."""
        atoms = small_crystal()
        before = evaluate(dp.dp, atoms)
        turn = Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix()
        model = dp.dp._evaluator.source.description
        if model is None or model.descriptors[0].name != "dpa4":
            turn = -turn
        atoms.set_cell(atoms.cell @ turn, scale_atoms=True)
        want = {
            "energy": before["energy"],
            "forces": before["forces"] @ turn,
            "virial": turn.T @ before["virial"] @ turn,
        }
        assert_agree(evaluate(dp.dp, atoms), want, "rounding")

    def test_translation(self, dp):
        atoms = small_crystal()
        want = only(evaluate(dp.dp, atoms))
        atoms.translate([101.3, -57.1, 0.9])
        assert_agree(evaluate(dp.dp, atoms), want, "rounding")

    def test_permutation(self, dp):
        atoms = small_crystal()
        before = evaluate(dp.dp, atoms)
        order = np.random.default_rng(0).permutation(len(atoms))
        want = {name: before[name][order] for name in ("forces", "atom_energy")}
        assert_agree(evaluate(dp.dp, atoms[order]), want, "rounding")

    def test_supercell(self, dp):
        repeat = (3, 2, 1)
        n_cells = np.prod(repeat)
        one_cell = evaluate(dp.dp, small_crystal())
        want = {
            "energy": n_cells * one_cell["energy"],
            "forces": np.tile(one_cell["forces"], (n_cells, 1)),
            "virial": n_cells * one_cell["virial"],
        }
        assert_agree(evaluate(dp.dp, small_crystal().repeat(repeat)), want, "rounding")

    def test_parts_sum_to_the_totals(self, dp):
        atoms = small_crystal()
        got = evaluate(dp.dp, atoms)
        sums = {"energy": got["atom_energy"].sum(), "virial": got["atom_virial"].sum(axis=0)}
        assert_agree(got, sums, "rounding", len(atoms))

    def test_smooth_at_the_cutoff(self, dp):
        def two_dimers(gap):
            return Atoms("CuAuCuAu", [[0, 0, 0], [gap, 0, 0], [-1.2, 1.6, 0], [gap + 1.6, 0, 1.2]])

        cutoff = dp.dp.get_rcut()
        inside = evaluate(dp.dp, two_dimers(cutoff - 1e-5))
        outside = evaluate(dp.dp, two_dimers(cutoff + 1e-5))
        assert_agree(inside, only(outside), "rounding")

    def test_energy_is_conserved(self, dp):
        """Verlet's error falls with the square of the step only if the forces are right."""
        # The run is long enough for an atom to move this far, by its velocity or the largest force.
        distance = 0.1
        atoms = small_crystal()
        acceleration = np.abs(dp.get_forces(atoms)).max() / atoms.get_masses().min()
        duration = min(40 * units.fs, np.sqrt(2 * distance / acceleration))

        coarse, _ = energy_ranges(dp, duration, steps=20)
        fine, potential = energy_ranges(dp, duration, steps=40)
        assert fine < 2e-3 * potential, f"the energy varies by {fine:.2g} of {potential:.2g}"
        assert fine < 0.3 * coarse, f"half the step takes the error from {coarse:.2g} to {fine:.2g}"
