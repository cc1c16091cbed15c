def precision_notes(*a):
    return []
