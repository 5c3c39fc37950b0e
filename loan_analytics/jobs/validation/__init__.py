"""The job of `validate`: is a model still right, period by period?"""
