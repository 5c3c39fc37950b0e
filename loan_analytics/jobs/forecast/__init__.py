"""The job of `forecast`: the expected defaults and losses of a book of open loans."""
