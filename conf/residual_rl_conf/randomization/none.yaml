# The nominal model, with exact sensors and no delay.
{}
