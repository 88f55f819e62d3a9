"""The mathematics of a description, as plain torch modules.

No shape or Python value here depends on the data, so that one trace serves every structure. To that
end each type's network runs on all atoms, and a mask keeps the right results.
"""
