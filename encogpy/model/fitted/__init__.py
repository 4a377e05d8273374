"""What `fit` leaves with a model beside its weights and its encoding."""
