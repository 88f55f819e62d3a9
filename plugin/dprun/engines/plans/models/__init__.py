"""The plan of each kind of descriptor, and of a whole model.

These follow `dprun.modules`, which has the plain mathematics and is their judge. They differ in
what they multiply out beforehand, and in that a matrix has just the edges of its atom.
"""
