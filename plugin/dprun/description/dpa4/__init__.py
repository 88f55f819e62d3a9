"""DPA-4: atoms have features that rotate with the structure, and pass them on in blocks.

The features of an atom are [components, channels]. The components of the *degree* l are 2 l + 1
rows that rotate as spherical harmonics do, and the degrees follow each other from 0 up. Those of
the degree 0 are the *scalars*. Matrices [degrees, inputs, outputs] have one matrix for each degree.

There are no slots: every neighbour within the cutoff sends its features to the centre.
"""
