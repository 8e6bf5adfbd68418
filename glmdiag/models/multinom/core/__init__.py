"""The multinomial logit on arrays. What has a value for each class has the classes as its first axis."""
