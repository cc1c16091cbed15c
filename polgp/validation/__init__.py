CrossValidation = compare = None
