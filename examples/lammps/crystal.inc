# The ordered Cu3Au crystal that the examples start from, `size` cells along each axis.
variable        model index ../model/cuau.pb
variable        size index 4

units           metal
atom_modify     map array
lattice         fcc 3.74
region          box block 0 ${size} 0 ${size} 0 ${size}
create_box      2 box
create_atoms    1 box basis 1 2
mass            1 63.546
mass            2 196.967
timestep        0.002
