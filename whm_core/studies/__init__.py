"""What only some notebooks need: experiments, published figures and claims."""
